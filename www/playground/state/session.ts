// The page's shell: the editor's text, its history, and the output of the latest run.

import { Text } from '@codemirror/state';
import { Cursor, errorAt, format, Interrupted, isPlain, Shell, type ShellError } from 'satcheldb/shell';
import { type Answer, follow, type Look, readAnswer } from '../results/answer';
import { database, refreshNames, storedNames } from './databases';
import { report } from './notices';
import { loadSample, SAMPLE } from './sample';
import { remembered, Store } from './store';

export interface Line {
  id: number;
  kind: 'printed' | 'value' | 'error' | 'stopped';
  text: string;
  /** The line of the input that it answers. */
  source?: number;
}

export interface Output {
  /** Counts the runs. */
  run: number;
  /** 'following' waits for more documents of an endless cursor. */
  status: 'idle' | 'running' | 'following';
  lines: Line[];
  droppedLines: number;
  answer?: Answer;
  look?: Look;
  milliseconds?: number;
  /** The place of the error in the editor. */
  failure?: { from: number; to: number; message: string };
  /** Goes on after the statement that failed. */
  resume?: () => void;
}

const MAX_LINES = 2000;
const MAX_HISTORY = 100;
const SHORT_LINE = 110;
const REDRAW_MS = 50;

export const draft = remembered('draft', '');
export const pastInputs = remembered<string[]>('history', []);
export const currentDatabase = remembered('database', SAMPLE);
/** Whether the editor holds the text of a shared link, which has not been run. */
export const isShared = remembered('shared', false);
/** How the tour would have the next answers shown. */
export const nextLook = new Store<Look | undefined>(undefined);
export const output = new Store<Output>({ run: 0, status: 'idle', lines: [], droppedLines: 0 });

let waiting: Line[] = [];
let nextLine = 0;

function flush(): void {
  if (waiting.length === 0) return;
  const { lines, droppedLines } = output.get();
  const all = lines.concat(waiting);
  waiting = [];
  output.patch({ lines: all.slice(-MAX_LINES), droppedLines: droppedLines + Math.max(0, all.length - MAX_LINES) });
}

function write(line: Omit<Line, 'id'>): void {
  if (waiting.push({ ...line, id: nextLine++ }) === 1) setTimeout(flush, REDRAW_MS);
}

function clear(): void {
  waiting = [];
  output.patch({ lines: [], droppedLines: 0, answer: undefined });
}

export const shell = new Shell({
  open: database,
  database: currentDatabase.get(),
  databaseNames: storedNames,
  print: (text) => write({ kind: 'printed', text }),
  globals: { cls: clear, loadSample: async (orders?: number) => loadSample(database(SAMPLE), orders) },
});

/** Stops what is running, and empties the output. */
export function startOver(): void {
  shell.interrupt();
  waiting = [];
  output.set({ run: output.get().run + 1, status: 'idle', lines: [], droppedLines: 0 });
}

export function switchTo(name: string): void {
  shell.database = name;
  currentDatabase.set(name);
}

export function remember(input: string): void {
  if (input.trim()) pastInputs.set([input, ...pastInputs.get().filter((past) => past !== input)].slice(0, MAX_HISTORY));
}

let written = '';

/** Fills the editor. What the user had typed there goes to the history. */
export function setDraft(text: string): void {
  if (draft.get() !== written) remember(draft.get());
  written = text;
  draft.set(text);
  isShared.set(false);
}

const isListOfDocuments = (value: unknown): value is unknown[] =>
  Array.isArray(value) && value.length > 0 && value.every(isPlain);

/** A short document, such as a write's result, which should leave room for the statements after it. */
function onOneLine(value: unknown): string | undefined {
  const line = isPlain(value) ? format(value, { oneLine: true }) : '';
  return line.length <= SHORT_LINE ? line : undefined;
}

/** Shows the last statement's value in the viewer if it is documents or a plan, and says whether it was. */
async function view(value: unknown, publish: (answer: Answer) => void): Promise<boolean> {
  if (value instanceof Cursor && value.isEndless) {
    output.patch({ status: 'following' });
    await follow(value, publish);
  } else if (value instanceof Cursor) await readAnswer(value, publish, shell);
  else if (isListOfDocuments(value)) publish({ rows: value, text: await shell.display(value) });
  else if (isPlain(value) && value.queryPlanner)
    publish({ rows: [value], plan: value, text: await shell.display(value) });
  else return false;
  return true;
}

/** Runs the editor's text from `from` to `to`. */
async function execute(text: string, from: number, to: number): Promise<void> {
  // Blanks stand for what comes before, so that places and line numbers are the editor's.
  const source = text.slice(0, from).replace(/[^\n]/g, ' ') + text.slice(from, to);
  const lines = text.trim().includes('\n') ? Text.of(text.split('\n')) : undefined;
  const lineAt = (position: number) => lines?.lineAt(position).number;
  const { run } = output.get();
  const patch = (part: Partial<Output>) => output.get().run === run && output.patch(part);
  const started = performance.now();
  let milliseconds: number | undefined;
  patch({ status: 'running', failure: undefined, resume: undefined });

  const fail = (error: ShellError, resumeAt: number | undefined) => {
    if (output.get().run !== run) return;
    if (error.cause instanceof Interrupted)
      return write({ kind: 'stopped', text: 'Stopped. Finished writes are kept.' });
    const isHere = error.source === source;
    write({ kind: 'error', text: error.message, source: isHere ? lineAt(error.from) : undefined });
    patch({
      failure: isHere && draft.get() === text ? { from: error.from, to: error.to, message: error.message } : undefined,
      resume: resumeAt === undefined ? undefined : () => void execute(text, resumeAt, to),
    });
  };
  // The time is taken before the rows are drawn.
  const publish = (answer: Answer) => {
    milliseconds = performance.now() - started;
    patch({ answer });
  };
  for await (const step of shell.steps(source)) {
    try {
      if (step.error) throw step.error;
      const isPaging = source.slice(step.from, step.to) === 'it';
      if (step.isLast && !isPaging && (await view(step.value, publish))) continue;
      const shown = (!step.isLast && onOneLine(step.value)) || (await shell.display(step.value));
      if (shown)
        write({ kind: typeof step.value === 'string' ? 'printed' : 'value', text: shown, source: lineAt(step.from) });
    } catch (cause) {
      fail(errorAt(cause, source, step), step.isLast ? undefined : step.to);
      break;
    }
  }
  flush();
  patch({ status: 'idle', milliseconds: milliseconds ?? performance.now() - started });
  currentDatabase.set(shell.database);
  await refreshNames().catch(report);
}

/** Runs the editor's text, or a part of it. `look` says how to show the documents that it ends with. */
export async function run({ from = 0, to = draft.get().length, look = nextLook.get() } = {}): Promise<void> {
  const text = draft.get();
  const { status, run } = output.get();
  if (status === 'running' || !text.slice(from, to).trim()) return;
  if (status === 'following') shell.interrupt();
  remember(text);
  isShared.set(false);
  waiting = [];
  output.set({ run: run + 1, status: 'running', lines: [], droppedLines: 0, look });
  await execute(text, from, to);
}
