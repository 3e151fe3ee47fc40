// An engine in a worker, as the thread of its handles sees it.

import { MongoCompatibilityError, MongoNotConnectedError, MongoRuntimeError } from '../../errors.js';
import { MongoEngineCrashError } from '../../faults.js';
import { isCommand } from '../command-name.js';
import type { Platform } from '../platform.js';
import { envelopeIn, Peer, SILENCE_SECONDS } from '../port/peer.js';
import { listen, type Port } from '../port/port.js';
import type { EngineEvents, EngineSetup, Running } from '../running.js';
import { newId } from '../transport.js';
import { loadModule } from '../wasm.js';
import { FROM_HANDLE, FROM_WORKER, type Start } from './protocol.js';

/** A browser's `Worker`, or Node's. */
export type EngineWorker = Port & { terminate(): unknown; ref?(): void; unref?(): void };

/** A worker that runs `satcheldb/worker`, or a function that starts one. `true` needs neither. */
export type WorkerOption = boolean | EngineWorker | (() => EngineWorker);

function notStarted(cause: unknown, option: WorkerOption): Error {
  const advice =
    option === true
      ? "under a Content Security Policy, allow worker-src blob: or pass a 'worker' that runs satcheldb/worker"
      : 'its script must import satcheldb/worker';
  const reason = (cause as Error | undefined)?.message ?? 'its script did not load';
  return new MongoRuntimeError(`satcheldb could not start its worker (${reason}); ${advice}`, { cause });
}

class WorkerEngine implements Running {
  private readonly peer: Peer;
  private readonly stopListening: () => void;
  private isStarted = false;
  private isGone = false;
  private crash: Error | undefined;
  private busyCalls = 0;

  constructor(
    private readonly worker: EngineWorker,
    /** One that the app made and handed over is left running. */
    private readonly isOurs: boolean,
    private readonly events: EngineEvents,
  ) {
    const conversation = newId();
    this.peer = new Peer(
      worker,
      { satcheldb: FROM_HANDLE, conversation },
      {
        carriesBlobs: !worker.unref,
        transfers: true,
        pack: String,
        unpack: (message: string) => new MongoEngineCrashError(message),
        isWaiting: () => !this.isStarted,
        onSilence: () => this.peer.rejectCalls(new Error(`no answer within ${SILENCE_SECONDS} seconds`)),
      },
    );
    this.peer.handlers = { fault: events.fault, crash: (message: string) => this.crashed(message) };
    this.stopListening = listen(worker, {
      message: (event) => {
        const envelope = envelopeIn(event, FROM_WORKER);
        if (envelope?.conversation === conversation) this.peer.receive(envelope.items);
      },
      error: (error) => {
        if (!this.isStarted) this.peer.rejectCalls(error);
      },
      exit: () => {
        this.isGone = true;
        const message = "satcheldb's worker ended. A write that was under way is stored whole or not at all";
        this.crashed(message);
        this.peer.rejectCalls(new MongoEngineCrashError(message));
      },
    });
  }

  async start(start: Start): Promise<void> {
    try {
      await this.busy(this.peer.call('start', start));
      this.isStarted = true;
    } catch (error) {
      await this.end();
      throw error;
    }
  }

  private crashed(message: string): void {
    if (this.crash || !this.isStarted) return;
    this.crash = new MongoEngineCrashError(message);
    this.events.crash(this.crash);
  }

  private ending(): Error {
    return this.crash ?? new MongoNotConnectedError('the database is closed');
  }

  /** In Node, the worker keeps the process alive only while it has work. */
  private busy<T>(call: Promise<T>): Promise<T> {
    const { worker } = this;
    if (!worker.unref || !this.isOurs) return call;
    if (this.busyCalls++ === 0) worker.ref?.();
    return call.finally(() => --this.busyCalls === 0 && worker.unref?.());
  }

  execute: Running['execute'] = (command, attachments) => {
    if (this.isGone) return Promise.reject(this.ending());
    const reply = this.peer.execute(command, attachments);
    return isCommand(command, 'awaitLive') ? reply : this.busy(reply);
  };

  applySecret: Running['applySecret'] = async (secret) =>
    (await this.busy(this.peer.call('secret', secret))).value as Uint8Array;

  async close(): Promise<void> {
    if (!this.isGone) await this.busy(this.peer.call('close')).catch(() => {});
    this.peer.rejectCalls(this.ending());
    await this.end();
  }

  private async end(): Promise<void> {
    this.isStarted = false;
    this.isGone = true;
    this.peer.stopWatching();
    if (this.isOurs) await this.worker.terminate();
    this.stopListening();
  }
}

export async function runInWorker(
  platform: Platform,
  option: Exclude<WorkerOption, false>,
  setup: EngineSetup,
  events: EngineEvents,
): Promise<Running> {
  const module = await loadModule(platform);
  try {
    const make = option === true ? platform.startWorker : option;
    const isOurs = typeof make === 'function';
    const engine = new WorkerEngine(isOurs ? make() : make, isOurs, events);
    await engine.start({ ...setup, module });
    return engine;
  } catch (cause) {
    throw cause instanceof MongoCompatibilityError ? cause : notStarted(cause, option);
  }
}
