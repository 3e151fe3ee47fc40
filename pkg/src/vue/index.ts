// satcheldb/vue: live queries and stored files as composables.

import type { ObjectId } from 'bson';
import {
  type ComputedRef,
  computed,
  hasInjectionContext,
  inject,
  type MaybeRefOrGetter,
  shallowRef,
  ssrContextKey,
  toValue,
  watchEffect,
} from 'vue';
import { fileUrl } from '../frameworks/file-url.js';
import {
  failed,
  followState,
  IDLE,
  type LiveOptions,
  type LiveState,
  LOADING,
  type OptionalSource,
} from '../frameworks/state.js';
import type { GridFSBucket } from '../gridfs/bucket.js';
import { isSameResult } from '../live/rows.js';

export type { LiveOptions, LiveSource } from '../frameworks/state.js';

export interface LiveRefs<T> {
  /** Undefined until the first result, and while the query fails. */
  data: ComputedRef<T | undefined>;
  error: ComputedRef<Error | undefined>;
  loading: ComputedRef<boolean>;
  /** Ends the subscription, as the end of the component or effect scope does. */
  stop(): void;
}

export interface FileUrlRefs extends Omit<LiveRefs<string>, 'data'> {
  url: ComputedRef<string | undefined>;
}

const isServerRendering = () => hasInjectionContext() && inject(ssrContextKey, null) !== null;

/**
 * The result of a query, kept current. `query` gives a cursor or a `db.live(…)`, or null to ask nothing, and is asked
 * again when a reactive value that it read has changed. A server does not run the query, and reports `loading`.
 */
export function useLiveQuery<T>(
  query: MaybeRefOrGetter<OptionalSource<T>>,
  { keepPrevious = false }: LiveOptions = {},
): LiveRefs<T> {
  const isServer = isServerRendering();
  // Shallow, since rows are frozen and replaced whole. The effect reads `shown` instead, so as not to depend on itself.
  const state = shallowRef<LiveState<T>>(LOADING);
  let shown: T | undefined;
  const show = (next: LiveState<T>) => {
    shown = next.data;
    state.value = next;
  };

  const stop = watchEffect((onCleanup) => {
    try {
      const source = toValue(query);
      show(source ? { ...LOADING, data: keepPrevious ? shown : undefined } : IDLE);
      // Inside the effect, because only subscribing reads the fields of a reactive filter, or runs `db.live`'s function.
      if (source && !isServer) onCleanup(followState(source, show));
    } catch (error) {
      if (!isServer) show(failed(error));
    }
  });

  return {
    data: computed(() => state.value.data),
    error: computed(() => state.value.error),
    loading: computed(() => state.value.loading),
    stop,
  };
}

/** A URL for a stored file, which is revoked when the file, the id or the scope goes. Null asks for nothing. */
export function useFileUrl(
  bucket: MaybeRefOrGetter<GridFSBucket>,
  id: MaybeRefOrGetter<ObjectId | null | undefined>,
): FileUrlRefs {
  // An id that is read from a changed row is a new object, but the same file.
  const stableId = computed<ObjectId | null | undefined>((before) => {
    const now = toValue(id);
    return isSameResult(before, now) ? before : now;
  });
  const { data: url, ...rest } = useLiveQuery(() => stableId.value != null && fileUrl(toValue(bucket), stableId.value));
  return { url, ...rest };
}
