// One collection: its documents under a filter, and its indexes.

import { Download, Plus, Search, SearchX, Trash2, Upload } from 'lucide-react';
import { useEffect, useState } from 'react';
import type { Document } from 'satcheldb';
import type { Cursor } from 'satcheldb/shell';
import { Editor } from '../editor/editor';
import { completerWithin } from '../editor/within';
import { Button, Empty, FilePicker, Menu, Problem } from '../parts/controls';
import { confirmation, useDialog } from '../parts/dialog';
import { type Answer, readAnswer } from '../results/answer';
import { EditDocument } from '../results/edit-document';
import { Results } from '../results/results';
import { type CollectionSummary, database, databaseNames, useCollections } from '../state/databases';
import { documentFrom, shellOn } from '../state/evaluator';
import { messageOf } from '../state/notices';
import { go, href } from '../state/route';
import { saveCollection } from '../state/saving';
import { useStore } from '../state/store';
import { bytes, counted } from '../units';
import { offer } from './importer';
import { Indexes } from './indexes';

/** Up to this many documents, a collection opens live. */
const LIVE_BY_DEFAULT = 5000;

const FORMATS = [
  ['json', 'JSON'],
  ['jsonl', 'JSON Lines'],
  ['csv', 'CSV'],
  ['bson', 'BSON'],
] as const;

interface Query {
  filter: Document;
  sort: Document;
}

interface Place {
  db: string;
  name: string;
}

function QueryBar({ db, name, onQuery }: Place & { onQuery(query: Query): void }) {
  const [filter, setFilter] = useState('');
  const [sort, setSort] = useState('');
  const [problem, setProblem] = useState('');
  const complete = completerWithin(db, name, 'find');
  async function submit() {
    onQuery({ filter: await documentFrom(filter, db), sort: await documentFrom(sort, db) });
    setProblem('');
  }
  return (
    <>
      <form
        className="query"
        onSubmit={(event) => {
          event.preventDefault();
          submit().catch((error) => setProblem(messageOf(error)));
        }}
      >
        <Editor
          isField
          label="Filter"
          hint="Filter: { field: value }"
          value={filter}
          onChange={setFilter}
          complete={complete}
        />
        <Editor isField label="Sort" hint="Sort: { field: -1 }" value={sort} onChange={setSort} complete={complete} />
        <Button type="submit" icon={Search} tone="primary" shrinks>
          Find
        </Button>
      </form>
      <Problem>{problem}</Problem>
    </>
  );
}

function Documents({ db, name, query, count }: Place & { query: Query; count: number }) {
  const [shown, setShown] = useState<{ run: number; answer?: Answer; problem?: string }>({ run: 0 });
  useEffect(() => {
    const run = performance.now();
    const shell = shellOn(db);
    let isCurrent = true;
    async function read() {
      const find = await shell.evaluate('(name, filter, sort) => db.getCollection(name).find(filter).sort(sort)');
      const cursor: Cursor = await (find as CallableFunction)(name, query.filter, query.sort);
      await readAnswer(cursor, (answer) => isCurrent && setShown({ run, answer }));
    }
    read().catch((error) => isCurrent && setShown({ run, problem: messageOf(error) }));
    return () => {
      isCurrent = false;
      shell.interrupt();
    };
  }, [db, name, query]);
  const { run, answer, problem } = shown;
  return answer ? (
    <Results key={run} answer={answer} look={{ isLive: count <= LIVE_BY_DEFAULT }} />
  ) : (
    <Problem>{problem}</Problem>
  );
}

function Found({ db, tab, summary }: { db: string; tab?: string; summary: CollectionSummary }) {
  const { name, count, size, indexSizes, capped, viewOn } = summary;
  const [query, setQuery] = useState<Query>({ filter: {}, sort: {} });
  const [dialog, openDialog] = useDialog();
  const showsIndexes = tab === 'indexes';
  const insert = (close: () => void) => (
    <EditDocument db={db} collection={name} onSaved={() => setQuery({ ...query })} onClose={close} />
  );
  const drop = confirmation(
    `Drop ${name}?`,
    'Drop',
    viewOn ? `${viewOn} keeps its documents.` : `Its ${counted(count, 'document')} will be gone for good.`,
    async () => {
      await database(db).dropCollection(name);
      go('data');
    },
  );
  return (
    <div className="collection">
      <header className="title">
        <div>
          <h1>
            <a href={href('data')}>{db}</a>.{name}
          </h1>
          <p>
            {[counted(count, 'document'), viewOn ? `view on ${viewOn}` : bytes(size), capped && 'capped']
              .filter(Boolean)
              .join(' · ')}
          </p>
        </div>
        <div className="buttons">
          <Button icon={Plus} onClick={() => openDialog(insert)}>
            Insert
          </Button>
          <FilePicker icon={Upload} multiple onFiles={offer}>
            Import
          </FilePicker>
          <Menu name="Export" icon={Download}>
            {FORMATS.map(([format, title]) => (
              <button type="button" key={format} onClick={() => saveCollection(db, name, format, query)}>
                {title}
              </button>
            ))}
            {Object.keys(query.filter).length > 0 && <p>Only what the filter matches.</p>}
          </Menu>
          <Button icon={Trash2} label={`Drop ${name}`} onClick={() => openDialog(drop)} />
        </div>
      </header>
      <nav className="tabs" aria-label="Collection">
        <a href={href('data', db, name)} aria-current={!showsIndexes && 'page'}>
          Documents
        </a>
        <a href={href('data', db, name, 'indexes')} aria-current={showsIndexes && 'page'}>
          Indexes <span className="tag">{Object.keys(indexSizes).length}</span>
        </a>
      </nav>
      {showsIndexes && <Indexes db={db} summary={summary} />}
      <div className="workbench" hidden={showsIndexes}>
        <QueryBar db={db} name={name} onQuery={setQuery} />
        <Documents db={db} name={name} query={query} count={count} />
      </div>
      {dialog}
    </div>
  );
}

function Missing({ db, name, reason }: Place & { reason?: string }) {
  return (
    <Empty icon={SearchX} title={reason ?? `There is no ${db}.${name}`}>
      <a href={href('data')}>See what there is</a>
    </Empty>
  );
}

function InDatabase({ db, name, tab }: Place & { tab?: string }) {
  const { data, error, loading } = useCollections(db);
  const summary = data?.find((collection) => collection.name === name);
  if (summary) return <Found db={db} tab={tab} summary={summary} />;
  return !loading && <Missing db={db} name={name} reason={error?.message} />;
}

export function CollectionView(props: Place & { tab?: string }) {
  const names = useStore(databaseNames);
  // Opening a database would make it, and an address should not.
  return names && (names.includes(props.db) ? <InDatabase {...props} /> : <Missing {...props} />);
}
