// Change streams. All that one has to remember is its resume token.

import type { Document, Timestamp } from 'bson';
import { requireArray } from '../arguments.js';
import { decode, EXACT_DECODING } from '../bson/decode.js';
import { encodeCommand } from '../bson/encode.js';
import { Caller } from '../caller.js';
import { newId } from '../engine/transport.js';
import { MongoAPIError, MongoInvalidArgumentError } from '../errors.js';
import type { CollationOptions, OperationOptions } from '../types/options.js';
import type { InferIdType } from '../types/schema.js';
import { DEFAULT_AWAIT_MS, Follower } from './run.js';

export type ResumeToken = { _data: string };

export interface ChangeStreamOptions extends OperationOptions {
  resumeAfter?: ResumeToken;
  /** Like `resumeAfter`, but also takes the token of an `invalidate` event. */
  startAfter?: ResumeToken;
  fullDocument?: 'default' | 'updateLookup' | 'whenAvailable' | 'required';
  fullDocumentBeforeChange?: 'off' | 'whenAvailable' | 'required';
  showExpandedEvents?: boolean;
  collation?: CollationOptions;
  batchSize?: number;
  /** How long `tryNext` waits for an event; a second unless given. */
  maxAwaitTimeMS?: number;
}

interface Namespace {
  db: string;
  coll: string;
}

export interface UpdateDescription {
  updatedFields: Document;
  removedFields: string[];
  truncatedArrays: { field: string; newSize: number }[];
  disambiguatedPaths?: Document;
}

type OfDocument<T> = { ns: Namespace; documentKey: { _id: InferIdType<T> }; fullDocumentBeforeChange?: T | null };

export type ChangeStreamDocument<T = Document> = { _id: ResumeToken; clusterTime: Timestamp; wallTime: Date } & (
  | (OfDocument<T> & { operationType: 'insert' | 'replace'; fullDocument: T })
  | (OfDocument<T> & { operationType: 'update'; updateDescription: UpdateDescription; fullDocument?: T | null })
  | (OfDocument<T> & { operationType: 'delete' })
  | { operationType: 'rename'; ns: Namespace; to: Namespace }
  | { operationType: 'drop' | 'create' | 'createIndexes' | 'dropIndexes' | 'modify'; ns: Namespace }
  | { operationType: 'dropDatabase'; ns: { db: string } }
  | { operationType: 'invalidate' }
);

export interface ChangeStreamEvents<Event> {
  change: (event: Event) => void;
  error: (error: Error) => void;
  close: () => void;
}

export class ChangeStream<T = Document, Event = ChangeStreamDocument<T>> implements AsyncIterable<Event> {
  closed = false;
  /** Where a new stream would go on from: after the last event that was handed out. */
  resumeToken: ResumeToken | undefined;
  private readonly caller: Caller;
  private readonly awaitMS: number;
  private readonly follower = new Follower();
  private readonly listeners = { change: new Set(), error: new Set(), close: new Set() } as {
    [Name in keyof ChangeStreamEvents<Event>]: Set<ChangeStreamEvents<Event>[Name]>;
  };
  /** What every command of this stream has, as it was at the call. */
  private readonly fields: Document;
  /** The read that is under way, or at first the start. */
  private reading: Promise<void> | undefined;
  private events: Document[] = [];
  private position = 0;
  /** The token after the last buffered event, which may be past events that the pipeline dropped. */
  private readUpTo: ResumeToken | undefined = undefined;
  private isCurrent = false;
  private hasEnded = false;
  private isEmitting = false;
  /** From the first read on: the id under which the engine keeps the history from this stream's place. */
  private id: number | undefined = undefined;

  constructor(
    parent: Caller,
    /** 1 for the whole database. */
    private readonly collection: string | 1,
    pipeline: readonly Document[],
    options: ChangeStreamOptions | undefined,
  ) {
    requireArray(pipeline, 'a pipeline');
    const { resumeAfter, startAfter, maxAwaitTimeMS = DEFAULT_AWAIT_MS, ...rest } = options ?? {};
    const caller = parent.with(rest);
    this.fields = decode(encodeCommand(caller.complete({ pipeline }), false), EXACT_DECODING);
    this.caller = caller.withoutFields();
    this.awaitMS = maxAwaitTimeMS;
    this.resumeToken = resumeAfter ?? startAfter;
    const start = async () => {
      const reply = await this.caller.write({ startWatch: collection, ...this.fields, resumeAfter, startAfter });
      this.resumeToken = this.readUpTo = reply.resumeToken;
      this.reading = undefined;
    };
    this.reading = start();
    // The first read reports it.
    this.reading.catch(() => {});
    caller.connection.cleanups.add(this.shut);
    Object.seal(this);
  }

  /** Resolves once changes are being kept, and `resumeToken` is set. This tab's later writes are seen without it. */
  async ready(): Promise<this> {
    if (!this.readUpTo) await this.reading;
    return this;
  }

  private async read(caller: Caller): Promise<void> {
    const reply = await caller.read({
      readChanges: this.collection,
      ...this.fields,
      startAfter: this.readUpTo,
      stream: this.id,
    });
    this.events = reply.events;
    this.position = 0;
    this.readUpTo = reply.resumeToken;
    this.isCurrent = reply.current;
    this.hasEnded = reply.ended;
    if (this.events.length === 0) this.resumeToken = this.readUpTo;
    // If the stream was closed meanwhile, this read has made the engine keep its place again.
    if (this.closed) this.releaseHistory();
  }

  private releaseHistory(): void {
    if (this.id !== undefined) new Caller(this.caller.connection).tell({ closeStream: this.id });
  }

  private get isBuffered(): boolean {
    return this.position < this.events.length;
  }

  /** Waits for an event or for the end. An error closes the stream. */
  private async fill(timeoutMS?: number): Promise<boolean> {
    if (this.id === undefined && !this.closed) {
      this.id = newId();
      new Caller(this.caller.connection).tell({ openStream: this.id });
    }
    const isDone = () => this.isBuffered || this.hasEnded || this.closed;
    const readOn = async (caller: Caller) => {
      while (this.reading) await this.reading;
      for (let isFirst = true; !isDone() && (isFirst || !this.isCurrent); isFirst = false) {
        this.reading = this.read(caller).finally(() => {
          this.reading = undefined;
        });
        await this.reading;
      }
      return isDone();
    };
    const follow = () => this.follower.until(this.caller, readOn, timeoutMS);
    try {
      if (!isDone()) await follow().catch((error) => (this.canResumeAfter(error) ? follow() : Promise.reject(error)));
    } catch (error) {
      if (!this.closed) {
        this.shut();
        throw error;
      }
    }
    if (this.hasEnded && !this.isBuffered) this.shut();
    return this.isBuffered && !this.closed;
  }

  /** As the driver does after a network error, it tries once more: the token holds its place. */
  private canResumeAfter({ name }: Error): boolean {
    return this.readUpTo !== undefined && (name === 'MongoEngineCrashError' || name === 'MongoStorageError');
  }

  private take(): Event {
    const event = this.events[this.position++];
    this.resumeToken = this.isBuffered ? event._id : this.readUpTo;
    return event as Event;
  }

  async hasNext(): Promise<boolean> {
    if (this.isEmitting) throw new MongoAPIError("a ChangeStream with a 'change' listener cannot also be iterated");
    return this.fill();
  }

  async next(): Promise<Event> {
    // Checked again after the wait, since another call may have taken the event.
    while (await this.hasNext()) if (this.isBuffered) return this.take();
    throw new MongoAPIError('ChangeStream is closed');
  }

  async tryNext(): Promise<Event | null> {
    if (this.closed) throw new MongoAPIError('ChangeStream is closed');
    return (await this.fill(this.awaitMS)) && this.isBuffered ? this.take() : null;
  }

  /** Leaving the loop early closes the stream. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Event, void, void> {
    try {
      while (await this.hasNext()) if (this.isBuffered) yield this.take();
    } finally {
      this.shut();
    }
  }

  /** A 'change' listener starts the flow of events. */
  on<Name extends keyof ChangeStreamEvents<Event>>(name: Name, listener: ChangeStreamEvents<Event>[Name]): this {
    if (!Object.hasOwn(this.listeners, name))
      throw new MongoInvalidArgumentError(`a ChangeStream has no '${name}' event`);
    this.listeners[name].add(listener);
    if (name === 'change' && !this.isEmitting) void this.emitAll();
    return this;
  }

  once<Name extends keyof ChangeStreamEvents<Event>>(name: Name, listener: ChangeStreamEvents<Event>[Name]): this {
    const single = ((value: never) => {
      this.off(name, single);
      listener(value);
    }) as ChangeStreamEvents<Event>[Name];
    return this.on(name, single);
  }

  off<Name extends keyof ChangeStreamEvents<Event>>(name: Name, listener: ChangeStreamEvents<Event>[Name]): this {
    this.listeners[name]?.delete(listener);
    return this;
  }

  private async emitAll(): Promise<void> {
    const { change, error: onError } = this.listeners;
    this.isEmitting = true;
    try {
      while (change.size > 0 && (await this.fill()) && change.size > 0) {
        const event = this.take();
        for (const listener of change) queueMicrotask(() => listener(event));
        // Lets the listeners run, and perhaps leave, before the next event is taken.
        await undefined;
      }
    } catch (error) {
      if (onError.size === 0) this.caller.connection.report(error as Error);
      for (const listener of onError) listener(error as Error);
    } finally {
      this.isEmitting = false;
    }
  }

  private readonly shut = (): void => {
    if (this.closed) return;
    this.closed = true;
    this.caller.connection.cleanups.delete(this.shut);
    this.follower.wake();
    this.releaseHistory();
    for (const listener of this.listeners.close) queueMicrotask(listener);
  };

  async close(): Promise<void> {
    this.shut();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
