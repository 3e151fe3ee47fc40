// The integers and byte strings that LevelDB's files are made of.

/** A put, or a delete, as a log or a table holds it. Of those with one key, the highest sequence number counts. */
export interface Entry {
  key: Buffer;
  /** `undefined` for a delete. */
  value: Buffer | undefined;
  sequence: number;
  /** False if a checksum that covers it has failed, so that any part of it may be wrong. */
  isSound: boolean;
}

/** Every method throws a `RangeError` where the bytes run out. */
export class Reader {
  constructor(
    private readonly source: Buffer,
    public at = 0,
  ) {}

  get isAtEnd(): boolean {
    return this.at >= this.source.length;
  }

  byte(): number {
    return this.source.readUInt8(this.at++);
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; scale <= Number.MAX_SAFE_INTEGER; scale *= 128) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw new RangeError('a number is too long');
  }

  bytes(length: number): Buffer {
    if (this.at + length > this.source.length) throw new RangeError('the bytes run out');
    this.at += length;
    return this.source.subarray(this.at - length, this.at);
  }

  counted(): Buffer {
    return this.bytes(this.varint());
  }
}

/** Throws a parser's error again, unless it says that the bytes are malformed. */
export function unlessMalformed(error: unknown): undefined {
  if ((error as Error).name !== 'RangeError') throw error;
}

/** What `parse` gives, or `undefined` if it finds the bytes malformed. */
export function ifWellFormed<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    return unlessMalformed(error);
  }
}
