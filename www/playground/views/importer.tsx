// Importing and restoring files that were dropped or picked, one dialog for each.

import { useId, useState } from 'react';
import { type ImportError, importFile, isDump, type Progress, restore } from 'satcheldb/io';
import { FormDialog } from '../parts/dialog';
import { database, databaseNames, refreshNames } from '../state/databases';
import { report, tell } from '../state/notices';
import { go, route } from '../state/route';
import { currentDatabase } from '../state/session';
import { Store, useStore } from '../state/store';
import { bytes, counted } from '../units';

interface Offer {
  id: number;
  /** One file, or those of a dump. */
  files: File[];
  isDump: boolean;
}

const offers = new Store<Offer[]>([]);
let nextId = 0;

export function offer(files: File[], areDump = false): void {
  async function sort(): Promise<Omit<Offer, 'id'>[]> {
    // mongodump's folders have a metadata file beside each collection's.
    if (files.some(({ name }) => /\.metadata\.json(\.gz)?$/.test(name))) return [{ files, isDump: true }];
    return Promise.all(files.map(async (file) => ({ files: [file], isDump: areDump || (await isDump(file)) })));
  }
  sort().then((sorted) => offers.set([...offers.get(), ...sorted.map((one) => ({ ...one, id: nextId++ }))]), report);
}

export function NameFields({ db, collection }: { db: string; collection?: string }) {
  const list = useId();
  const names = useStore(databaseNames);
  const plain = { required: true, autoComplete: 'off', autoCapitalize: 'off', spellCheck: false };
  return (
    <div className="fields">
      <label>
        Database
        <input name="db" defaultValue={db} list={list} {...plain} />
        <datalist id={list}>
          {names?.map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
      </label>
      {collection !== undefined && (
        <label>
          Collection
          <input name="collection" defaultValue={collection} {...plain} />
        </label>
      )}
    </div>
  );
}

function OfferDialog({ offer: { id, files, isDump } }: { offer: Offer }) {
  const [progress, onProgress] = useState<Progress>();
  const [section, openDatabase, openCollection] = route.get();
  const isInCollection = section === 'data' && openCollection !== undefined;
  const stem = files[0].name.replace(/\..*/, '').replace(/[^\p{L}\p{N}_]+/gu, '_');

  async function store({ db, collection, replaces, skips }: Record<string, string>, signal: AbortSignal) {
    if (isDump) {
      const result = await restore(database(db), files.length > 1 ? files : files[0], {
        drop: Boolean(replaces),
        signal,
        onProgress,
      });
      tell(`Restored ${counted(result.documents, 'document')} in ${counted(result.collections.length, 'collection')}.`);
      go('data');
      return result.warnings;
    }
    let firstSkipped: string | undefined;
    const skip = ({ message }: ImportError) => {
      firstSkipped ??= message;
    };
    const options = {
      mode: replaces ? 'upsert' : 'insert',
      signal,
      onProgress,
      onError: skips ? skip : undefined,
    } as const;
    const { documents, skipped, warnings } = await importFile(database(db).collection(collection), files[0], options);
    tell(`Imported ${counted(documents, 'document')} into ${collection}.`);
    go('data', db, collection);
    return skipped > 0 ? [`Skipped ${counted(skipped, 'record')}. The first: ${firstSkipped}`, ...warnings] : warnings;
  }
  async function submit(fields: Record<string, string>, signal: AbortSignal) {
    try {
      const warnings = await store(fields, signal);
      if (warnings.length > 0) report(warnings.join('\n'));
    } finally {
      onProgress(undefined);
      await refreshNames();
    }
  }

  return (
    <FormDialog
      title={isDump ? 'Restore a dump' : 'Import a file'}
      action={isDump ? 'Restore' : 'Import'}
      onSubmit={submit}
      onClose={() => offers.set(offers.get().filter((other) => other.id !== id))}
    >
      <p className="file-name">
        <strong className="clip">{files.length > 1 ? counted(files.length, 'file') : files[0].name}</strong>
        <span className="muted">{bytes(files.reduce((sum, { size }) => sum + size, 0))}</span>
      </p>
      <NameFields
        db={isInCollection ? openDatabase : currentDatabase.get()}
        collection={isDump ? undefined : isInCollection ? openCollection : stem}
      />
      <label className="check">
        <input type="checkbox" name="replaces" />
        {isDump ? 'Replace collections that already hold documents' : 'Replace documents that have the same _id'}
      </label>
      {!isDump && (
        <label className="check">
          <input type="checkbox" name="skips" />
          Skip records that cannot be read or stored
        </label>
      )}
      {progress && (
        <label className="storage">
          {counted(progress.documents, 'document')}
          <progress value={progress.total ? progress.loaded / progress.total : undefined} />
        </label>
      )}
    </FormDialog>
  );
}

export function Importer() {
  const [first] = useStore(offers);
  return first && <OfferDialog key={first.id} offer={first} />;
}
