import type { EditorView, KeyBinding } from '@codemirror/view';
import { History, Link, Play, ShieldAlert, Square, SquareTerminal } from 'lucide-react';
import { useEffect, useRef, useState } from 'react';
import { Editor } from '../editor/editor';
import { Button, Empty, Menu } from '../parts/controls';
import { DatabasePicker } from '../parts/database-picker';
import { Results } from '../results/results';
import { report, tell } from '../state/notices';
import { href, linkWith } from '../state/route';
import { SAMPLE } from '../state/sample';
import { draft, isShared, output, pastInputs, remember, run, setDraft, shell } from '../state/session';
import { isPreparing } from '../state/start';
import { useStore } from '../state/store';
import { counted, duration } from '../units';
import { Log } from './log';
import { Tour } from './tour';

const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? '⌘' : 'Ctrl';
const TIMER_POLL_MS = 300;
const MENU_ENTRIES = 30;

function runSelection({ state }: EditorView): boolean {
  const { from, to, empty } = state.selection.main;
  void run(empty ? {} : { from, to });
  return true;
}

/** Steps through the history. What was being typed joins it first, so that it can be stepped back to. */
const recall = (direction: 1 | -1) => () => {
  if (!pastInputs.get().includes(draft.get())) remember(draft.get());
  const past = pastInputs.get();
  const next = past[past.indexOf(draft.get()) + direction];
  if (next !== undefined) draft.set(next);
  return true;
};

const KEYS: KeyBinding[] = [
  { key: 'Mod-Enter', run: runSelection },
  { key: 'Alt-ArrowUp', run: recall(1) },
  { key: 'Alt-ArrowDown', run: recall(-1) },
  {
    key: 'Escape',
    run() {
      shell.interrupt();
      return false;
    },
  },
];

async function share(): Promise<void> {
  const needsUse = shell.database !== SAMPLE && !/^\s*use\s/m.test(draft.get());
  await navigator.clipboard.writeText(linkWith((needsUse ? `use ${shell.database}\n` : '') + draft.get()));
  tell('Link copied. It holds this text, and none of your data.');
}

function useHasTimers(): boolean {
  const [hasTimers, set] = useState(false);
  useEffect(() => {
    const timer = setInterval(() => set(shell.hasTimers), TIMER_POLL_MS);
    return () => clearInterval(timer);
  }, []);
  return hasTimers;
}

function Output({ isTouring }: { isTouring: boolean }) {
  const current = useStore(output);
  const { run, status, lines, answer, look, milliseconds } = current;
  const preparing = useStore(isPreparing);
  if (status === 'idle' && milliseconds === undefined && lines.length === 0) {
    return (
      <Empty icon={SquareTerminal} title={preparing ? 'Making the sample shop…' : 'Results appear here'}>
        {isTouring ? (
          <p>Run this step to see them.</p>
        ) : (
          <p>
            Try <code>show collections</code> or <code>help</code>, drop a file to import it, or{' '}
            <a href={href('tour')}>take the tour</a>.
          </p>
        )}
      </Empty>
    );
  }
  const took = status === 'idle' && milliseconds !== undefined ? duration(milliseconds) : undefined;
  return (
    <>
      {(lines.length > 0 || !answer) && <Log output={current} took={took} />}
      {answer && (
        <Results key={run} answer={answer} look={look} note={status === 'following' ? 'waiting for more' : took} />
      )}
    </>
  );
}

function Input() {
  const text = useStore(draft);
  const past = useStore(pastInputs);
  const { status, failure } = useStore(output);
  const hasTimers = useHasTimers();
  const shared = useStore(isShared);
  const view = useRef<EditorView>(null);
  return (
    <section className="input" aria-label="Input">
      <div className="toolbar">
        <Button
          icon={Play}
          tone="primary"
          aria-busy={status === 'running'}
          onClick={() => view.current && runSelection(view.current)}
        >
          Run <kbd aria-hidden>{MODIFIER} ↵</kbd>
        </Button>
        <DatabasePicker />
        {(status !== 'idle' || hasTimers) && (
          <Button icon={Square} title="Stop the running code and its timers (Escape)" onClick={() => shell.interrupt()}>
            Stop
          </Button>
        )}
        <span className="gap" />
        <Menu name="History" icon={History} tone="quiet" shrinks disabled={past.length === 0}>
          {past.slice(0, MENU_ENTRIES).map((input) => (
            <button type="button" key={input} className="code" onClick={() => setDraft(input)}>
              {input
                .replace(/^\s*\/\/.*/gm, '')
                .trim()
                .slice(0, 200) || input}
            </button>
          ))}
          <p>Alt ↑ and Alt ↓ step through these in the editor.</p>
        </Menu>
        <Button icon={Link} tone="quiet" shrinks onClick={() => share().catch(report)}>
          Share
        </Button>
      </div>
      {shared && (
        <p className="caution">
          <ShieldAlert />
          {`This came from a link and has not run. It can change your data, so read it first (${counted(text.split('\n').length, 'line')}).`}
        </p>
      )}
      <Editor
        label="Shell input"
        value={text}
        hint="db.orders.findOne()"
        keys={KEYS}
        failure={failure}
        viewRef={view}
        complete={(before) => shell.complete(before)}
        onChange={(next) => {
          draft.set(next);
          if (output.get().failure) output.patch({ failure: undefined });
        }}
      />
    </section>
  );
}

export function ShellView({ isHidden, step }: { isHidden: boolean; step: number | undefined }) {
  return (
    <div className="shell" hidden={isHidden}>
      <h1 className="unseen">Shell</h1>
      {step !== undefined && <Tour number={step} />}
      <div className="workbench">
        <Input />
        <Output isTouring={step !== undefined} />
      </div>
    </div>
  );
}
