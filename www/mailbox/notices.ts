// The one message at the foot of the page: what was just done, with a way to undo it, or what went wrong.

import { useSyncExternalStore } from 'react';
import type { View } from './route.js';

export interface Notice {
  text: string;
  isError?: boolean;
  undo?: () => Promise<unknown>;
  /** Where there is more to see. */
  view?: View;
}

let current: Notice | undefined;
const listeners = new Set<() => void>();

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useNotice = (): Notice | undefined => useSyncExternalStore(subscribe, () => current);

export function notify(notice: Notice | undefined): void {
  current = notice;
  for (const listener of listeners) listener();
}

export const reportFailure = (error: Error): void => notify({ text: error.message, isError: true });

/** Tells the visitor if a write fails, or else shows `success`. Resolves to whether it worked. */
export async function announce(write: Promise<unknown>, success?: Notice): Promise<boolean> {
  try {
    await write;
  } catch (error) {
    reportFailure(error as Error);
    return false;
  }
  if (success) notify(success);
  return true;
}
