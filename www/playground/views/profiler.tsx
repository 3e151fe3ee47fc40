// The slowest commands that the profiler has recorded.

import { Eraser, Play, Timer } from 'lucide-react';
import { useEffect, useState } from 'react';
import type { Db, Document } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import { Button, Choice, Empty, Problem } from '../parts/controls';
import { DatabasePicker } from '../parts/database-picker';
import { Dialog, useDialog } from '../parts/dialog';
import { AskedPlan } from '../results/plan';
import { brief, Coloured } from '../results/value';
import { database, PROFILE } from '../state/databases';
import { report } from '../state/notices';
import { SAMPLE } from '../state/sample';
import { currentDatabase } from '../state/session';
import { useStore } from '../state/store';
import { counted, number } from '../units';

const SHOWN = 50;
const LEVELS = [
  [0, 'Off'],
  [1, 'Slow'],
  [2, 'All'],
] as const;
const EXPLAINABLE = ['find', 'aggregate', 'count', 'distinct'];
/** What the page itself asks, to keep its lists current. */
const OWN_COMMANDS = ['collStats', 'listCollections', 'listIndexes', 'dbStats', 'explain', 'ping', 'killCursors'];

const slowest = (db: Db) =>
  db
    .collection(PROFILE)
    .find({ $nor: OWN_COMMANDS.map((name) => ({ [`command.${name}`]: { $exists: true } })) })
    .sort({ millis: -1, ts: -1 })
    .limit(SHOWN);

async function askSample(db: Db): Promise<void> {
  const orders = db.collection('orders');
  await orders.findOne({ _id: 4242 });
  await orders
    .find({ _id: { $gt: 100, $lte: 600 } })
    .batchSize(1000)
    .toArray();
  await orders.countDocuments({ 'ship.city': 'Oslo', status: 'new' });
  await orders.find({ 'items.sku': /DUF$/ }).sort({ placedAt: -1 }).limit(10).toArray();
  await orders.aggregate([{ $unwind: '$items' }, { $sortByCount: '$items.sku' }]).toArray();
}

/** A recorded command, without what tied it to the call that sent it. */
function essence({ command }: Document): Document {
  const {
    lsid,
    txnNumber,
    autocommit,
    startTransaction,
    live,
    opId,
    batchSize,
    singleBatch,
    $readPreference,
    ...rest
  } = command ?? {};
  return rest.cursor ? { ...rest, cursor: {} } : rest;
}

function Entry({
  entry,
  longest,
  onExplain,
}: {
  entry: Document;
  longest: number;
  onExplain(command: Document): void;
}) {
  const command = essence(entry);
  const { cursor, ...shown } = command;
  const [plan] = String(entry.planSummary ?? '').split(' ');
  return (
    <li>
      <div className="took">
        <strong>{number(entry.millis)} ms</strong>
        <span className="bar" style={{ width: `${(100 * entry.millis) / (longest || 1)}%` }} />
      </div>
      <div className="what">
        <span className="code">
          <Coloured text={brief(shown)} />
        </span>
        <span className="muted">
          {plan && <span className={`tag ${plan === 'COLLSCAN' ? 'poor' : 'good'}`}>{plan}</span>}
          {counted(entry.docsExamined ?? 0, 'document')} read
          {entry.nreturned > 0 && `, ${number(entry.nreturned)} returned`}
        </span>
      </div>
      {EXPLAINABLE.includes(Object.keys(command)[0]) && <Button onClick={() => onExplain(command)}>Plan</Button>}
    </li>
  );
}

function Profile({ name }: { name: string }) {
  const db = database(name);
  const [status, setStatus] = useState<Document>({ was: 0, slowms: 100 });
  const [dialog, openDialog] = useDialog();
  const { data: entries, error } = useLiveQuery(() => slowest(db), [name]);
  useEffect(() => void db.command({ profile: -1 }).then(setStatus, report), [db]);

  async function configure(level: number, slowms: number) {
    setStatus({ was: level, slowms });
    await db.command({ profile: level, slowms });
  }
  const demonstrate = () =>
    configure(2, status.slowms)
      .then(() => askSample(db))
      .catch(report);
  function explain(command: Document) {
    const ask = () => db.command({ explain: command, verbosity: 'executionStats' });
    openDialog((close) => (
      <Dialog title="Its plan, as of now" isWide onClose={close}>
        <AskedPlan explain={ask} />
      </Dialog>
    ));
  }

  return (
    <section className="card" aria-label="Recorded commands">
      <header>
        <Choice
          label="What to record"
          value={status.was}
          options={LEVELS}
          onChange={(level) => configure(level, status.slowms).catch(report)}
        />
        {status.was === 1 && (
          <label className="inline">
            from
            <input
              type="number"
              min="0"
              defaultValue={status.slowms}
              onChange={({ target }) => target.validity.valid && configure(1, Number(target.value)).catch(report)}
            />
            ms
          </label>
        )}
        <span className="gap" />
        <Button
          icon={Eraser}
          shrinks
          disabled={!entries?.length}
          onClick={() => db.dropCollection(PROFILE).catch(report)}
        >
          Clear
        </Button>
      </header>
      <Problem>{error?.message}</Problem>
      {entries?.length === 0 ? (
        <Empty icon={Timer} title="Nothing recorded yet">
          <p>
            {status.was
              ? 'Run some queries in the shell, then come back.'
              : 'Choose Slow or All, then run some queries.'}
          </p>
          {name === SAMPLE && (
            <Button icon={Play} tone="primary" onClick={demonstrate}>
              Record some sample queries
            </Button>
          )}
        </Empty>
      ) : (
        <ol className="profile">
          {entries?.map((entry) => (
            <Entry key={String(entry._id)} entry={entry} longest={entries[0].millis} onExplain={explain} />
          ))}
        </ol>
      )}
      {dialog}
    </section>
  );
}

export function ProfilerView() {
  const name = useStore(currentDatabase);
  return (
    <div className="page">
      <header className="title">
        <div>
          <h1>Profiler</h1>
          <p>This tab’s commands, slowest first. One that reads far more than it returns may want an index.</p>
        </div>
        <DatabasePicker />
      </header>
      <Profile key={name} name={name} />
    </div>
  );
}
