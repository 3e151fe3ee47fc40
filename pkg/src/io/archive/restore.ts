// A restore is all or nothing. It fills collections under other names, and one transaction then renames them all.

import { type Document, ObjectId } from 'bson';
import { refuseOptions } from '../../arguments.js';
import { Db } from '../../db.js';
import { MongoInvalidArgumentError } from '../../errors.js';
import { Migrator } from '../../schema/migrate.js';
import { isArchive } from '../detect.js';
import { BadInput, ImportError, messageOf, quoted } from '../errors.js';
import { callerOfDb, rawList, schemaVersionOf } from '../handles.js';
import { Input } from '../input.js';
import { Loader } from '../loader.js';
import type { FileLike, RestoreOptions, RestoreResult, Source } from '../types.js';
import { Definition } from './definition.js';
import { isOrdinary, STAGING_PREFIX, select } from './selection.js';
import { Archive, type Dumped, type DumpSource, Folder } from './sources.js';

/** A server's users, sessions and oplog. */
const SERVER_DATABASES = ['admin', 'config', 'local'];
/** What a restore left behind this long ago was interrupted, and is not another tab's work. */
const ABANDONED_MS = 24 * 60 * 60 * 1000;

interface Target {
  name: string;
  staging: string;
  definition: Definition;
  documents: number;
}

/** Whether a file is a mongodump archive, gzipped or not. */
export async function isDump(file: Blob | FileLike): Promise<boolean> {
  const input = new Input(file, undefined);
  try {
    return isArchive(await input.open());
  } catch (error) {
    if (error instanceof BadInput) return false;
    throw error;
  } finally {
    await input.close();
  }
}

function choose(all: Dumped[], { from, ...selection }: RestoreOptions, warnings: string[]): Dumped[] {
  const isOplog = ({ name, metadata }: Dumped) => name === 'oplog' && metadata === '';
  if (all.some(isOplog)) warnings.push('the oplog was not replayed, so writes made during the dump may be missing');
  const data = all.filter((dumped) => !isOplog(dumped));
  const names = [...new Set(data.map(({ db }) => db))];
  const candidates = names.length > 1 ? names.filter((name) => !SERVER_DATABASES.includes(name)) : names;
  if (from === undefined ? candidates.length > 1 : !names.includes(from)) {
    const listed = candidates.map(quoted).join(', ');
    throw new MongoInvalidArgumentError(`say which database to restore from; the dump holds ${listed}`);
  }
  const own = data.filter(({ db }) => db === (from ?? candidates[0]));
  const chosen = select(own, selection, 'the dump');
  for (const { name } of chosen)
    if (!isOrdinary(name)) warnings.push(`${quoted(name)} is a server's own, and was left out`);
  return chosen.filter(({ name }) => isOrdinary(name));
}

/** Names the collection in whatever goes wrong with it. */
async function about(target: Pick<Target, 'name'> & Partial<Target>, step: () => Promise<void> | void): Promise<void> {
  try {
    await step();
  } catch (error) {
    if ((error as Error).name === 'AbortError') throw error;
    const reason = messageOf(error).replaceAll(target.staging ?? target.name, () => target.name);
    const fault = new BadInput(reason, undefined, error instanceof BadInput ? error.cause : error);
    fault.path.push(target.name);
    throw fault;
  }
}

async function namesIn(db: Db, filter: Document): Promise<string[]> {
  return (await db.listCollections(filter, { nameOnly: true }).toArray()).map(({ name }) => name);
}

class Restore {
  readonly targets = new Map<Dumped, Target>();
  private readonly db: Db;
  private stored = 0;
  /** The schema version that the database takes over from the dump. */
  private adoptedVersion: number | undefined;

  constructor(
    handle: Db,
    private readonly source: DumpSource,
    private readonly options: RestoreOptions,
  ) {
    const caller = callerOfDb(handle);
    if (caller.settings.session?.inTransaction()) {
      throw new MongoInvalidArgumentError('a restore cannot run in a transaction; it is all or nothing by itself');
    }
    this.db = new Db(caller.acknowledged ? caller : caller.with({ writeConcern: { w: 1 } }));
  }

  private async requireEmpty(db: Db): Promise<void> {
    if (this.options.drop) return;
    const collections = await namesIn(db, { type: 'collection' });
    for (const { name } of this.targets.values()) {
      if (!collections.includes(name) || (await db.collection(name).countDocuments({}, { limit: 1 })) === 0) continue;
      throw new BadInput(`the collection ${quoted(name)} already holds documents; use the option drop to replace it`);
    }
  }

  /** Otherwise migrations would run twice on the restored documents, or not at all. */
  private async compareVersions(existing: string[]): Promise<void> {
    const [dumped, stored] = [this.source.schemaVersion, await schemaVersionOf(this.db)];
    if (dumped === undefined || dumped === stored) return;
    const replaced = new Set(Array.from(this.targets.values(), ({ name }) => name));
    if (stored === 0 && existing.every((name) => replaced.has(name) || !isOrdinary(name))) this.adoptedVersion = dumped;
    else if (!this.options.anyVersion) {
      throw new BadInput(
        `the dump is of schema version ${dumped}, and the database is at ${stored}; restore it into a new database ` +
          'that is opened without migrations, then open that with them',
      );
    }
  }

  async prepare(chosen: Dumped[]): Promise<void> {
    const { db, targets } = this;
    const prefix = `${STAGING_PREFIX}${new ObjectId()}.`;
    for (const dumped of chosen) {
      const { name } = dumped;
      await about(dumped, () => {
        const definition = new Definition(dumped.metadata);
        if (definition.type !== 'collection' && !definition.isView) {
          throw new BadInput(`the type ${quoted(definition.type)} is not supported; exclude it to restore the rest`);
        }
        targets.set(dumped, { name, staging: prefix + targets.size, definition, documents: 0 });
      });
    }
    await this.requireEmpty(db);
    const existing = await namesIn(db, {});
    const collections = await namesIn(db, { type: 'collection' });
    await this.compareVersions(existing);
    for (const name of existing.filter(isAbandoned)) await db.dropCollection(name);
    for (const target of targets.values()) {
      // An empty collection was most likely declared by the app, which relies on its indexes.
      if (!this.options.drop && collections.includes(target.name) && !target.definition.isView) {
        for (const index of await rawList(db, { listIndexes: target.name })) target.definition.addIndex(index);
      }
      await about(target, () => target.definition.create(callerOfDb(db), target.staging));
    }
  }

  async load(): Promise<void> {
    const { source, targets } = this;
    const caller = callerOfDb(this.db);
    let current: { target: Target; loader: Loader } | undefined;
    const report = () => {
      const documents = this.stored + (current?.loader.stored ?? 0);
      this.options.onProgress?.({ loaded: source.loaded, total: source.total, documents });
    };
    const finish = async () => {
      if (!current) return;
      const { target, loader } = current;
      await about(target, () => loader.finish());
      target.documents += loader.stored;
      this.stored += loader.stored;
      current = undefined;
    };
    const withDocuments = [...targets].filter(([, { definition }]) => !definition.isView).map(([dumped]) => dumped);
    try {
      for await (const [dumped, documents] of source.read(new Set(withDocuments))) {
        const target = targets.get(dumped) as Target;
        if (current?.target !== target) await finish();
        // A validator may be newer than the documents.
        const options = { bypassDocumentValidation: true, lenient: source.isOurs, report };
        current ??= { target, loader: new Loader(caller, target.staging, options) };
        const { loader } = current;
        await about(target, () => {
          for (const document of documents) loader.add(0, (out) => out.raw(document));
          return loader.pace();
        });
      }
      await finish();
    } finally {
      await current?.loader.settle();
    }
    const abortable = caller.with({ signal: this.options.signal });
    for (const target of targets.values())
      await about(target, () => target.definition.createIndexes(abortable, target.staging, source.isOurs));
    report();
  }

  async publish(): Promise<void> {
    this.options.signal?.throwIfAborted();
    let hasRenamed = false;
    const renameAll = async (tx: Db) => {
      await this.requireEmpty(tx);
      const [targets, views] = [[...this.targets.values()], await namesIn(tx, { type: 'view' })];
      // A view cannot be renamed, nor a collection to a view's name.
      for (const { name, definition } of targets)
        if (definition.isView || views.includes(name)) await tx.dropCollection(name);
      for (const { staging, name, definition } of targets) {
        if (definition.isView) await tx.dropCollection(staging).then(() => definition.create(callerOfDb(tx), name));
        else await tx.renameCollection(staging, name, { dropTarget: true });
      }
      hasRenamed = true;
    };
    if (this.adoptedVersion === undefined) return this.db.transaction(renameAll);
    // As a migration, so that the number is stored in the same commit.
    const { connection, settings } = callerOfDb(this.db);
    const engine = { execute: connection.execute.bind(connection), close: async () => {} };
    const migrator = new Migrator(connection.name, engine, { [this.adoptedVersion]: renameAll }, settings);
    await migrator.run(() => {}).catch((error) => Promise.reject(error.cause ?? error));
    if (!hasRenamed) throw new BadInput('the database was migrated meanwhile');
  }

  async discard(): Promise<void> {
    // If these fail too, the first error is still the one to report, and a later restore clears up.
    await Promise.allSettled(Array.from(this.targets.values(), ({ staging }) => this.db.dropCollection(staging)));
  }
}

function isAbandoned(name: string): boolean {
  const id = name.startsWith(STAGING_PREFIX) && /^([\da-f]{24})\.\d+$/.exec(name.slice(STAGING_PREFIX.length))?.[1];
  return !!id && Date.now() - new ObjectId(id).getTimestamp().getTime() > ABANDONED_MS;
}

/** Brings in the collections of a mongodump archive, or of the files of a dump folder, with options and indexes. */
export async function restore(
  db: Db,
  dump: Source | Iterable<FileLike>,
  options: RestoreOptions = {},
): Promise<RestoreResult> {
  const { drop, from, anyVersion, collections, exclude, signal, onProgress, ...unknown } = options;
  refuseOptions(unknown, 'a restore');
  const isFolder = typeof dump === 'object' && Symbol.iterator in Object(dump) && !ArrayBuffer.isView(dump);
  const source = isFolder ? new Folder([...(dump as Iterable<FileLike>)], signal) : new Archive(dump as Source, signal);
  const job = new Restore(db, source, options);
  const warnings: string[] = [];
  try {
    await job.prepare(choose(await source.list(), options, warnings));
    await job.load();
    await job.publish();
  } catch (error) {
    await job.discard();
    signal?.throwIfAborted();
    // An error whose outcome is unknown must not be said to have changed nothing.
    if (!(error instanceof BadInput)) throw error;
    throw new ImportError(`${error.message}. Nothing was restored.`, { stored: 0, cause: error.cause });
  } finally {
    await source.close();
  }
  const restored = Array.from(job.targets.values(), ({ name, documents }) => ({ name, documents }));
  return { collections: restored, documents: restored.reduce((sum, { documents }) => sum + documents, 0), warnings };
}
