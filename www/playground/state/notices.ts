// Short messages in a corner of the page.

import { Store } from './store';

export interface Notice {
  id: number;
  text: string;
  isError: boolean;
}

const SHOWN_MS = 4000;
const MAX_SHOWN = 3;

export const notices = new Store<Notice[]>([]);
let nextId = 0;

export const dismiss = (id: number): void => notices.set(notices.get().filter((notice) => notice.id !== id));

function add(text: string, isError: boolean): number {
  const others = notices.get().filter((notice) => notice.text !== text);
  notices.set([...others, { id: nextId, text, isError }].slice(-MAX_SHOWN));
  return nextId++;
}

export function tell(text: string): void {
  setTimeout(dismiss, SHOWN_MS, add(text, false));
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** An error stays until it is dismissed. */
export function report(error: unknown): void {
  add(messageOf(error), true);
}
