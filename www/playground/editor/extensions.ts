// What every editor of the page has: JavaScript, colours from the page's theme, and the shell's completion.

import {
  acceptCompletion,
  autocompletion,
  type CompletionContext,
  type CompletionResult,
  closeBrackets,
  closeBracketsKeymap,
} from '@codemirror/autocomplete';
import { defaultKeymap, history, historyKeymap } from '@codemirror/commands';
import { javascript } from '@codemirror/lang-javascript';
import { bracketMatching, HighlightStyle, indentOnInput, syntaxHighlighting } from '@codemirror/language';
import type { Extension } from '@codemirror/state';
import { EditorView, highlightSpecialChars, keymap } from '@codemirror/view';
import { tags } from '@lezer/highlight';
import type { Completions } from 'satcheldb/shell';

/** Completes the text up to the caret. */
export type Completer = (text: string) => Promise<Completions>;

const colours = HighlightStyle.define([
  { tag: [tags.string, tags.regexp], class: 'string' },
  { tag: tags.number, class: 'number' },
  { tag: [tags.keyword, tags.bool, tags.null], class: 'keyword' },
  { tag: [tags.function(tags.propertyName), tags.function(tags.variableName)], class: 'call' },
  { tag: tags.comment, class: 'comment' },
]);

function completion(complete: Completer): Extension {
  async function source({ state, pos, explicit }: CompletionContext): Promise<CompletionResult | null> {
    const text = state.sliceDoc(0, pos);
    if (!explicit && !/[\p{L}\p{N}_$."']$/u.test(text)) return null;
    const { from, options } = await complete(text);
    // Enter should start a line or run a filter, not accept the word that is already there.
    if (options.length === 1 && (options[0].text ?? options[0].label) === text.slice(from)) return null;
    return {
      from,
      filter: false,
      options: options.map(({ label, kind, text, detail, description }) => ({
        label,
        type: kind,
        apply: text,
        detail: detail ?? kind,
        info: description,
      })),
      getMatch: () => [0, pos - from],
    };
  }
  return autocompletion({ override: [source], icons: false });
}

export const basics = (complete: Completer): Extension => [
  javascript(),
  syntaxHighlighting(colours),
  highlightSpecialChars(),
  history(),
  indentOnInput(),
  bracketMatching(),
  closeBrackets(),
  completion(complete),
  EditorView.lineWrapping,
  // Otherwise Tab leaves the editor, as someone without a mouse needs it to.
  keymap.of([{ key: 'Tab', run: acceptCompletion }, ...closeBracketsKeymap, ...defaultKeymap, ...historyKeymap]),
];
