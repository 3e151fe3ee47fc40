// Compiled, never run: each line under @ts-expect-error must be refused, and every other line accepted.
// biome-ignore-all lint/correctness/useHookAtTopLevel: never run
import { combineLatest, from, type Observable, of, switchMap } from 'rxjs';
import { GridFSBucket, ObjectId, open, type WithId } from 'satcheldb';
import * as react from 'satcheldb/react';
import * as vue from 'satcheldb/vue';
import { derived, get, type Readable } from 'svelte/store';
import { ref } from 'vue';

type Rows = readonly WithId<{ text: string }>[];
type Same<A, B> = (<X>() => X extends A ? 1 : 0) extends <X>() => X extends B ? 1 : 0 ? true : false;
/** Accepts a value only if its type is exactly `T`. */
declare function exactly<T>(): <V>(value: V, ...mismatch: Same<T, V> extends true ? [] : [never]) => void;

const db = open<{ notes: { text: string } }>('notes');
const notes = db.collection('notes');
const files = new GridFSBucket(db);
const count = db.live((db) => db.collection('notes').countDocuments());
declare const id: ObjectId | undefined;

count.subscribe((value) => exactly<number>()(value));
count.subscribe({ next: (value) => exactly<number>()(value) }).unsubscribe();

// React
exactly<Rows | undefined>()(react.useLiveQuery(() => notes.find(), []).data);
exactly<Rows | undefined>()(react.useLiveQuery(() => id && notes.find({ _id: id }), [id]).data);
exactly<number | undefined>()(react.useLiveQuery(() => count, [], { keepPrevious: true }).data);
exactly<string | undefined>()(react.useFileUrl(files, id).url);
// @ts-expect-error a promise is not live
react.useLiveQuery(() => notes.findOne(), []);
// @ts-expect-error no dependencies
react.useLiveQuery(() => count);

// Vue
exactly<Rows | undefined>()(vue.useLiveQuery(() => notes.find()).data.value);
exactly<number | undefined>()(vue.useLiveQuery(count).data.value);
exactly<string | undefined>()(vue.useFileUrl(files, ref(new ObjectId())).url.value);
// @ts-expect-error a result is not for writing
vue.useLiveQuery(count).data.value = 1;

// RxJS
exactly<Observable<number>>()(from(count));
exactly<Observable<Rows>>()(of('a').pipe(switchMap((text) => notes.find({ text }).live())));
exactly<Observable<[number, Rows]>>()(combineLatest([count, notes.find().live()]));

// Svelte: a store is undefined until its first result
exactly<number | undefined>()(get(count));
exactly<Rows | undefined>()(get(notes.find()));
exactly<Readable<number | undefined>>()(derived(count, (value) => value));
derived([count, notes.find()], (values) => exactly<[number | undefined, Rows | undefined]>()(values));
