// Chooses the one tab that talks to the server, and carries its report to the others.
//
// Two talkers would only waste requests, so a tab that stops answering is simply replaced.

import type { Report } from './types.js';

type Message = { type: 'ask' | 'retry' } | { type: 'report'; report: Report };

const ASK_MS = 1000;
const UNANSWERED_LIMIT = 2;

export interface TabHooks {
  /** Talks until the signal aborts. */
  talk(signal: AbortSignal): Promise<void>;
  onReport(report: Report): void;
  onRetry(): void;
}

export class Tabs {
  private channel: BroadcastChannel | undefined;
  /** Set while this tab talks. */
  private report: Report | undefined;
  /** Aborts this tab's place in the queue for the lock, or its turn. */
  private turn = new AbortController();
  private unanswered = 0;

  constructor(private readonly hooks: TabHooks) {}

  /** Resolves when `signal` has aborted and this tab has stopped talking. */
  async run(name: string, signal: AbortSignal): Promise<void> {
    const locks = globalThis.navigator?.locks;
    if (!locks) return this.hooks.talk(signal);
    const channel = new BroadcastChannel(name);
    channel.onmessage = ({ data }) => this.hear(data);
    this.channel = channel;
    const timer = setInterval(() => this.ask(), ASK_MS);
    signal.addEventListener('abort', () => this.turn.abort());
    this.ask();
    try {
      while (!signal.aborted) {
        const [turn, steal] = [new AbortController(), this.unanswered > UNANSWERED_LIMIT];
        [this.turn, this.unanswered] = [turn, 0];
        try {
          await locks.request(name, steal ? { steal } : { signal: turn.signal }, () => this.hooks.talk(turn.signal));
        } catch (error) {
          // A page that may not use locks, such as a sandboxed frame, talks regardless.
          if ((error as Error).name !== 'AbortError') await this.hooks.talk(turn.signal);
        }
        turn.abort();
        this.report = undefined;
      }
    } finally {
      clearInterval(timer);
      this.channel = undefined;
      channel.close();
    }
  }

  private ask(): void {
    if (this.report) return;
    if (++this.unanswered > UNANSWERED_LIMIT) this.turn.abort();
    else this.post({ type: 'ask' });
  }

  private post(message: Message): void {
    this.channel?.postMessage(message);
  }

  private hear(message: Message): void {
    if (message.type === 'retry') this.hooks.onRetry();
    else if (message.type === 'ask' && this.report) this.post({ type: 'report', report: this.report });
    else if (message.type === 'report' && !this.report) {
      this.unanswered = 0;
      this.hooks.onReport(message.report);
    }
  }

  /** From this tab's talker. */
  share(report: Report): void {
    [this.report, this.unanswered] = [report, 0];
    this.hooks.onReport(report);
    this.post({ type: 'report', report });
  }

  retry(): void {
    this.hooks.onRetry();
    this.post({ type: 'retry' });
  }
}
