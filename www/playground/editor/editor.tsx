import { setDiagnostics } from '@codemirror/lint';
import { EditorState, Prec } from '@codemirror/state';
import { EditorView, type KeyBinding, keymap, lineNumbers, placeholder } from '@codemirror/view';
import { type RefObject, useEffect, useLayoutEffect, useRef } from 'react';
import { basics, type Completer } from './extensions';

interface EditorProps {
  label: string;
  value: string;
  onChange(value: string): void;
  complete: Completer;
  /** Read once. */
  keys?: KeyBinding[];
  /** A field of a form: Enter submits it. */
  isField?: boolean;
  hint?: string;
  failure?: { from: number; to: number; message: string };
  viewRef?: RefObject<EditorView | null>;
}

const submit = ({ dom }: EditorView) => {
  dom.closest('form')?.requestSubmit();
  return true;
};

export function Editor(props: EditorProps) {
  const { value, failure, isField } = props;
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const { label, value, keys = [], isField, hint, viewRef } = latest.current;
    const extensions = [
      Prec.high(
        keymap.of([...keys, { key: 'Mod-Enter', run: submit }, ...(isField ? [{ key: 'Enter', run: submit }] : [])]),
      ),
      basics((text) => latest.current.complete(text)),
      isField ? [] : lineNumbers(),
      hint ? placeholder(hint) : [],
      EditorView.contentAttributes.of({ 'aria-label': label, tabindex: '0' }),
      EditorView.updateListener.of(({ docChanged, state }) => docChanged && latest.current.onChange(state.sliceDoc())),
    ];
    const editor = new EditorView({
      state: EditorState.create({ doc: value, extensions }),
      parent: parent.current as Element,
    });
    view.current = editor;
    if (viewRef) viewRef.current = editor;
    return () => editor.destroy();
  }, []);

  useLayoutEffect(() => {
    const editor = view.current as EditorView;
    if (editor.state.sliceDoc() === value) return;
    const insert = editor.state.toText(value);
    editor.dispatch({
      changes: { from: 0, to: editor.state.doc.length, insert },
      selection: { anchor: insert.length },
    });
  }, [value]);

  useEffect(() => {
    const editor = view.current as EditorView;
    const marks = failure && failure.to <= editor.state.doc.length ? [{ ...failure, severity: 'error' as const }] : [];
    editor.dispatch(setDiagnostics(editor.state, marks), {
      effects: marks.map(({ from }) => EditorView.scrollIntoView(from)),
    });
  }, [failure]);

  return <div ref={parent} className={isField ? 'editor field' : 'editor'} />;
}
