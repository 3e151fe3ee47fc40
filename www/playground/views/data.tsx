// Every database with its collections and their sizes.

import { ArchiveRestore, Database, Download, Plus, RotateCcw, ShieldCheck, Trash2, Upload } from 'lucide-react';
import { useEffect, useState } from 'react';
import { Button, Empty, FilePicker, Problem } from '../parts/controls';
import { confirmation, FormDialog, useDialog } from '../parts/dialog';
import { StorageMeter } from '../parts/storage';
import { database, databaseNames, refreshNames, reset, useCollections } from '../state/databases';
import { report, tell } from '../state/notices';
import { go, href } from '../state/route';
import { saveDump } from '../state/saving';
import { currentDatabase } from '../state/session';
import { useStore } from '../state/store';
import { bytes, counted, number } from '../units';
import { NameFields, offer } from './importer';

function DatabaseCard({ name }: { name: string }) {
  const { data: collections = [], error } = useCollections(name);
  const [dialog, openDialog] = useDialog();
  if (!error && collections.length === 0) return null;
  const total = collections.reduce((sum, { size, totalIndexSize }) => sum + size + totalIndexSize, 0);
  const drop = confirmation(
    `Drop ${name}?`,
    'Drop',
    `Its ${counted(collections.length, 'collection')} will be gone for good.`,
    () => database(name).dropDatabase(),
  );
  return (
    <section className="card" aria-label={`Database ${name}`}>
      <header>
        <Database />
        <h2 className="clip">{name}</h2>
        {!error && (
          <>
            <span className="muted">{bytes(total)}</span>
            <span className="gap" />
            <Button icon={Download} shrinks title="Save it as a mongodump archive" onClick={() => saveDump(name)}>
              Dump
            </Button>
            <Button icon={Trash2} label={`Drop ${name}`} onClick={() => openDialog(drop)} />
          </>
        )}
      </header>
      {error ? (
        <Problem>{error.message}</Problem>
      ) : (
        <table className="sizes">
          <thead>
            <tr>
              <th>Collection</th>
              <th className="numeric">Documents</th>
              <th className="numeric">Size</th>
              <th className="numeric roomy">Indexes</th>
              <th className="numeric roomy">Index size</th>
            </tr>
          </thead>
          <tbody>
            {collections.map((collection) => (
              <tr key={collection.name}>
                <td>
                  <a href={href('data', name, collection.name)}>{collection.name}</a>
                  {collection.capped && <span className="tag">capped</span>}
                </td>
                <td className="numeric">{number(collection.count)}</td>
                <td className="numeric">{bytes(collection.size)}</td>
                <td className="numeric roomy">{Object.keys(collection.indexSizes).length}</td>
                <td className="numeric roomy">{bytes(collection.totalIndexSize)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {dialog}
    </section>
  );
}

function Storage({ names }: { names: string[] }) {
  const [dialog, openDialog] = useDialog();
  const [isKept, setKept] = useState<boolean>();
  useEffect(() => void navigator.storage?.persisted?.().then(setKept), []);
  async function keep() {
    const agreed = await navigator.storage.persist();
    setKept(agreed);
    if (!agreed) tell('The browser declined. It may agree once this page is bookmarked or used more.');
  }
  const consequence = (
    <>
      This deletes your history and {counted(names.length, 'database')}: <strong>{names.join(', ')}</strong>. The sample
      is then made afresh.
    </>
  );
  return (
    <section className="card" aria-label="Storage">
      <header>
        <h2>Storage</h2>
        <span className="gap" />
        {isKept === false && (
          <Button icon={ShieldCheck} shrinks onClick={() => keep().catch(report)}>
            Ask to keep
          </Button>
        )}
        <Button
          icon={RotateCcw}
          onClick={() => openDialog(confirmation('Reset the playground?', 'Reset', consequence, () => reset(names)))}
        >
          Reset
        </Button>
      </header>
      <StorageMeter />
      <p>
        That is the browser’s figure for this whole site, compressed; the sizes above are before compression.{' '}
        {isKept ? 'The browser has agreed to keep it.' : 'The browser may clear it when the disk runs short.'}
      </p>
      {dialog}
    </section>
  );
}

function NewCollection({ onClose }: { onClose(): void }) {
  async function create({ db, collection }: Record<string, string>) {
    await database(db).createCollection(collection);
    await refreshNames();
    go('data', db, collection);
  }
  return (
    <FormDialog title="New collection" action="Create" onSubmit={create} onClose={onClose}>
      <NameFields db={currentDatabase.get()} collection="" />
    </FormDialog>
  );
}

export function DatabasesView() {
  const names = useStore(databaseNames);
  const [dialog, openDialog] = useDialog();
  return (
    <div className="page">
      <header className="title">
        <div>
          <h1>Data</h1>
          <p>Drop a JSON, CSV or BSON file, or a dump, anywhere on the page to import it.</p>
        </div>
        <div className="buttons">
          <Button icon={Plus} onClick={() => openDialog((close) => <NewCollection onClose={close} />)}>
            Collection
          </Button>
          <FilePicker icon={ArchiveRestore} multiple onFiles={(files) => offer(files, true)}>
            Restore
          </FilePicker>
          <FilePicker icon={Upload} tone="primary" multiple onFiles={offer}>
            Import
          </FilePicker>
        </div>
      </header>
      <div className="cards">
        {names?.map((name) => (
          <DatabaseCard key={name} name={name} />
        ))}
        <Empty icon={Database} title="No collections yet">
          <p>
            Import a file, or run <code>loadSample()</code> in the shell.
          </p>
        </Empty>
      </div>
      <Storage names={names ?? []} />
      {dialog}
    </div>
  );
}
