// The one door to an engine: BSON in, BSON out.

/** File content, which travels beside a command instead of inside it. */
export type Attachment = Blob | Uint8Array;

export const bytesOf = async (attachment: Attachment): Promise<Uint8Array> =>
  attachment instanceof Uint8Array ? attachment : new Uint8Array(await attachment.arrayBuffer());

export interface Transport {
  /**
   * Commands keep their call order, and are copied before this returns. A reply that is not a promise is
   * valid only until the next call. The reply's attachments, if it has any, are added to `attachments`.
   */
  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array>;
  /** Resolves when every earlier command has ended. */
  close(): Promise<void>;
}

/** Names an operation, a live query or a conversation to an engine that several pages may share. */
export const newId = (): number => Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);

/** A passphrase, or a key for AES-GCM. */
export type Secret = string | CryptoKey;

/** One handle's transport, with what is not a command. */
export interface Link extends Transport {
  changeSecret(secret: Secret): Promise<void>;
  /** `listener` hears of faults in storage and of crashes, whether or not a command fails because of them. */
  onFault(listener: (error: Error) => void): void;
}

interface Waiting {
  send(target: Transport): void;
  reject(error: unknown): void;
}

/** Connects at its first command, and holds commands back, in order, until then. A failure is tried again. */
export class LazyTransport<Target extends Transport = Transport> implements Transport {
  target: Target | undefined;
  private connecting: Promise<void> | undefined;
  private readonly waiting: Waiting[] = [];

  constructor(private readonly connect: () => Promise<Target>) {}

  execute(command: Uint8Array, attachments?: Attachment[]): Uint8Array | Promise<Uint8Array> {
    return this.target ? this.target.execute(command, attachments) : this.hold(command.slice(), attachments);
  }

  private hold(command: Uint8Array, attachments: Attachment[] | undefined): Promise<Uint8Array> {
    attachments?.forEach((attachment, i) => {
      if (attachment instanceof Uint8Array) attachments[i] = new Uint8Array(attachment);
    });
    return new Promise((resolve, reject) => {
      const send = (target: Transport) => {
        const reply = target.execute(command, attachments);
        resolve(reply instanceof Uint8Array ? reply.slice() : reply);
      };
      this.waiting.push({ send, reject });
      this.connecting ??= this.connect()
        .then((target) => this.release(target))
        .catch((error) => this.fail(error));
    });
  }

  private release(target: Target): void {
    for (const { send } of this.waiting) send(target);
    this.waiting.length = 0;
    this.target = target;
  }

  private fail(error: unknown): void {
    this.connecting = undefined;
    for (const { reject } of this.waiting.splice(0)) reject(error);
  }

  /** Resolves when no command is being held back. */
  async drained(): Promise<void> {
    await this.connecting;
  }

  async close(): Promise<void> {
    await this.drained();
    await this.target?.close();
  }
}
