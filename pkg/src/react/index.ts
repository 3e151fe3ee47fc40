// satcheldb/react: live queries and stored files as hooks.

import type { ObjectId } from 'bson';
import { type DependencyList, useDebugValue, useMemo, useState, useSyncExternalStore } from 'react';
import { callerOf } from '../db.js';
import { fileUrl } from '../frameworks/file-url.js';
import { type LiveOptions, type LiveState, LOADING, type OptionalSource } from '../frameworks/state.js';
import type { GridFSBucket } from '../gridfs/bucket.js';
import { isSameResult } from '../live/rows.js';
import { QueryStore } from './store.js';

export type { LiveOptions, LiveSource, LiveState } from '../frameworks/state.js';

export interface FileUrlState extends Omit<LiveState<string>, 'data'> {
  readonly url: string | undefined;
}

const getServerSnapshot = () => LOADING;

/** The same list for as long as its values are equal, since ids, dates and filters are often made anew. */
function useStable(deps: DependencyList): DependencyList {
  const [held, hold] = useState(deps);
  if (isSameResult(held, deps)) return held;
  hold(deps);
  return deps;
}

/**
 * The result of a query, kept current. `query` gives a cursor or a `db.live(…)`, or null to ask nothing, and is called
 * again when `deps` change. A server never calls it, and reports `loading`.
 */
export function useLiveQuery<T>(
  query: () => OptionalSource<T>,
  deps: DependencyList,
  { keepPrevious = false }: LiveOptions = {},
): LiveState<T> {
  if (typeof query !== 'function' || !Array.isArray(deps)) {
    throw new TypeError('useLiveQuery takes a function and its dependencies: useLiveQuery(() => notes.find(), [])');
  }
  // biome-ignore lint/correctness/useExhaustiveDependencies: the caller lists them
  const store = useMemo(() => new QueryStore(query), [useStable(deps)]);
  const state = useSyncExternalStore(store.subscribe, store.getSnapshot, getServerSnapshot);

  const [settled, settle] = useState<LiveState<T>>(LOADING);
  if (keepPrevious && !state.loading && state !== settled) settle(state);
  useDebugValue(state);
  return useMemo(
    () => (keepPrevious && state.loading ? { ...state, data: settled.data } : state),
    [keepPrevious, state, settled],
  );
}

/** A URL for a stored file, which is revoked when the file, the id or the component goes. Null asks for nothing. */
export function useFileUrl(bucket: GridFSBucket, id: ObjectId | null | undefined): FileUrlState {
  // By what the bucket stands for, so that it may be made in the component.
  const deps = [callerOf(bucket).connection, bucket.bucketName, id];
  const { data: url, error, loading } = useLiveQuery(() => id != null && fileUrl(bucket, id), deps);
  return { url, error, loading };
}
