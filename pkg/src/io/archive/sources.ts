// The two forms of a dump, an archive and a folder, read in the same way.

import { Tag } from '../../bson/tags.js';
import { isArchive } from '../detect.js';
import { BadInput, quoted } from '../errors.js';
import { Input } from '../input.js';
import { Fields, framesOf, int32At } from '../raw.js';
import type { Bytes } from '../streams.js';
import type { FileLike, Source } from '../types.js';
import { Checksum, MAGIC, TERMINATOR } from './format.js';

export interface Dumped {
  db: string;
  name: string;
  /** Extended JSON; empty if there is none. */
  metadata: string;
}

export interface DumpSource {
  /** In bytes. */
  readonly loaded: number;
  readonly total: number | undefined;
  /** Whether satcheldb wrote it, and if so the number of the app's latest migration. Known after `list`. */
  readonly isOurs?: boolean;
  readonly schemaVersion?: number;
  list(): Promise<Dumped[]>;
  /** The documents of some of the listed collections. It ends only if they were all whole. */
  read(wanted: ReadonlySet<Dumped>): AsyncGenerator<[Dumped, Bytes[]]>;
  close(): Promise<void>;
}

const isMark = (frame: Uint8Array) => frame.length === 4;

function field(document: Uint8Array, name: string, tag: Tag): Fields {
  const fields = new Fields(document);
  if (fields.find(name) && fields.tag === tag) return fields;
  throw new BadInput(`the archive is damaged: a header lacks '${name}'`);
}

const namespaceOf = (header: Uint8Array) => ({
  db: field(header, 'db', Tag.String).string,
  name: field(header, 'collection', Tag.String).string,
});

const keyOf = ({ db, name }: { db: string; name: string }) => `${db}\0${name}`;

export class Archive implements DumpSource {
  schemaVersion: number | undefined;
  isOurs = false;
  private readonly input: Input;
  private frames!: AsyncGenerator<Bytes[]>;
  /** Those that came in one group with the prelude's end. */
  private early: Bytes[] = [];

  constructor(source: Source, signal: AbortSignal | undefined) {
    this.input = new Input(source, signal);
  }

  get loaded(): number {
    return this.input.loaded;
  }

  get total(): number | undefined {
    return this.input.total;
  }

  private async nextFrames(): Promise<Bytes[] | undefined> {
    return this.early.length > 0 ? this.early.splice(0) : (await this.frames.next()).value;
  }

  async list(): Promise<Dumped[]> {
    if (!isArchive(await this.input.open())) {
      throw new BadInput('this is not a mongodump archive; JSON, CSV and .bson files are imported into a collection');
    }
    this.frames = framesOf(this.input.chunks(), (word) => word === MAGIC || word === TERMINATOR);
    let prelude: Bytes[] = [];
    for (let frames = await this.nextFrames(); frames; frames = await this.nextFrames()) {
      const end = frames.findIndex((frame) => int32At(frame, 0) === TERMINATOR);
      prelude = prelude.concat(end < 0 ? frames : frames.slice(0, end));
      if (end < 0) continue;
      this.early = frames.slice(end + 1);
      const [, header, ...entries] = prelude;
      const [version, tool] = [new Fields(header ?? prelude[0]), new Fields(header ?? prelude[0])];
      this.isOurs = tool.find('tool_version') && tool.tag === Tag.String && tool.string === 'satcheldb';
      if (version.find('schema_version') && version.tag === Tag.Int64) this.schemaVersion = Number(version.int64);
      return entries.map((entry) => ({ ...namespaceOf(entry), metadata: field(entry, 'metadata', Tag.String).string }));
    }
    throw new BadInput('the archive is cut short');
  }

  async *read(wanted: ReadonlySet<Dumped>): AsyncGenerator<[Dumped, Bytes[]]> {
    const unfinished = new Map([...wanted].map((dumped) => [keyOf(dumped), { dumped, checksum: new Checksum() }]));
    let isInBlock = false;
    let current: { dumped: Dumped; checksum: Checksum } | undefined;
    for (let frames = await this.nextFrames(); frames; frames = await this.nextFrames()) {
      let documents: Bytes[] = [];
      for (const frame of frames) {
        if (isMark(frame)) {
          if (int32At(frame, 0) === MAGIC) throw new BadInput('a second archive follows the first; restore them apart');
          if (current && documents.length > 0) yield [current.dumped, documents];
          documents = [];
          isInBlock = false;
        } else if (isInBlock) {
          current?.checksum.add(frame);
          documents.push(frame);
        } else {
          isInBlock = true;
          current = unfinished.get(keyOf(namespaceOf(frame)));
          if (!current || !field(frame, 'EOF', Tag.Boolean).value[0]) continue;
          if (field(frame, 'CRC', Tag.Int64).int64 !== current.checksum.value) {
            throw new BadInput(`the archive is damaged: ${quoted(current.dumped.name)} does not match its checksum`);
          }
          unfinished.delete(keyOf(current.dumped));
          current = undefined;
        }
      }
      if (current && documents.length > 0) yield [current.dumped, documents];
    }
    for (const { dumped } of unfinished.values()) {
      throw new BadInput(`the archive is cut short, before the end of ${quoted(dumped.name)}`);
    }
    if (isInBlock) throw new BadInput('the archive is cut short');
  }

  close(): Promise<void> {
    return this.input.close();
  }
}

/** `._name` is what macOS adds to a folder on another file system. */
const DUMP_FILE = /^(?:(?:.*\/)?([^/]*)\/)?(?!\._)([^/]+)\.(bson|metadata\.json)(?:\.gz)?$/s;

interface Files {
  dumped: Dumped;
  bson?: FileLike;
  metadata?: FileLike;
}

/** mongodump escapes what a file's name cannot hold, and shortens a long one; the metadata has the real name. */
function nameFrom(stem: string, metadata: string): string {
  try {
    return (metadata && JSON.parse(metadata).collectionName) || decodeURIComponent(stem);
  } catch {
    return stem;
  }
}

export class Folder implements DumpSource {
  total: number | undefined;
  private readonly collections = new Map<string, Files>();
  private input: Input | undefined;
  private done = 0;

  constructor(
    private readonly files: FileLike[],
    private readonly signal: AbortSignal | undefined,
  ) {}

  get loaded(): number {
    return this.done + (this.input?.loaded ?? 0);
  }

  async list(): Promise<Dumped[]> {
    for (const file of this.files) {
      const path = file.webkitRelativePath || file.name || '';
      const [, db = '', name, kind] = DUMP_FILE.exec(path) ?? [];
      if (!kind) continue;
      const files = this.collections.get(keyOf({ db, name })) ?? { dumped: { db, name, metadata: '' } };
      const part = kind === 'bson' ? kind : 'metadata';
      if (files[part]) throw new BadInput(`the folder holds two dumps of ${quoted(name)}`);
      this.collections.set(keyOf({ db, name }), { ...files, [part]: file });
    }
    if (this.collections.size === 0) throw new BadInput('this is not a mongodump folder: it has no .bson file');
    for (const { dumped, metadata } of this.collections.values()) {
      const decoder = new TextDecoder();
      for await (const chunk of metadata ? (await new Input(metadata, this.signal).open()).chunks() : []) {
        dumped.metadata += decoder.decode(chunk, { stream: true });
      }
      dumped.name = nameFrom(dumped.name, dumped.metadata);
    }
    return Array.from(this.collections.values(), ({ dumped }) => dumped);
  }

  async *read(wanted: ReadonlySet<Dumped>): AsyncGenerator<[Dumped, Bytes[]]> {
    const chosen = [...this.collections.values()].filter(({ dumped }) => wanted.has(dumped));
    this.total = chosen.reduce((sum, { bson }) => sum + (bson?.size ?? Number.NaN), 0) || undefined;
    for (const { dumped, bson } of chosen) {
      try {
        if (!bson) throw new BadInput('its .bson file is missing');
        this.done = this.loaded;
        this.input = new Input(bson, this.signal);
        for await (const documents of framesOf((await this.input.open()).chunks())) yield [dumped, documents];
      } catch (error) {
        if (error instanceof BadInput) error.path.unshift(dumped.name);
        throw error;
      }
    }
  }

  async close(): Promise<void> {
    await this.input?.close();
  }
}
