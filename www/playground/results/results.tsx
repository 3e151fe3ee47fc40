// The viewer: an answer in the view of the user's choice, live if they wish.

import { Inbox, Radio } from 'lucide-react';
import { type ReactNode, useEffect, useMemo, useRef, useState } from 'react';
import type { Document } from 'satcheldb';
import { useLiveQuery } from 'satcheldb/react';
import type { Origin } from 'satcheldb/shell';
import { Button, Choice, Empty, Problem } from '../parts/controls';
import { useDialog } from '../parts/dialog';
import { Fence } from '../parts/fence';
import { database } from '../state/databases';
import { report } from '../state/notices';
import { remembered } from '../state/store';
import { counted } from '../units';
import type { Answer, Look, View } from './answer';
import { Chart, chartable, MAX_GROUPS } from './chart';
import { EditDocument, readExactly } from './edit-document';
import { Json } from './json';
import { AskedPlan, Plan } from './plan';
import { Table } from './table';
import { Tree } from './tree';
import { Coloured, Lifetimes } from './value';

const NAMES: Record<View, string> = {
  table: 'Table',
  tree: 'Tree',
  json: 'JSON',
  text: 'Text',
  chart: 'Chart',
  plan: 'Plan',
};
const LISTS = { table: Table, tree: Tree, json: Json };
const FLASH_MS = 900;

const preferredView = remembered<View>('view', 'table');

function useLifetimes(origin: Origin | undefined): ReadonlyMap<string, number> {
  const [lifetimes, setLifetimes] = useState(new Map<string, number>());
  useEffect(() => {
    if (!origin?.collection) return;
    const expiring = (indexes: Document[]) =>
      indexes.flatMap(({ key, expireAfterSeconds: seconds, partialFilterExpression: only }) =>
        seconds === undefined || only ? [] : [[Object.keys(key)[0], Number(seconds)] as const],
      );
    // A collection that is not there has no indexes to list.
    const indexes = database(origin.database)
      .collection(origin.collection)
      .indexes()
      .catch(() => []);
    void indexes.then((all) => setLifetimes(new Map(expiring(all))));
  }, [origin]);
  return lifetimes;
}

/** For a moment, the rows that the previous version of a changing list did not have. */
function useFresh(rows: readonly unknown[] | undefined): ReadonlySet<unknown> | undefined {
  const previous = useRef<readonly unknown[]>(undefined);
  const [fresh, setFresh] = useState<ReadonlySet<unknown>>();
  useEffect(() => {
    const known = previous.current && new Set(previous.current);
    previous.current = rows;
    setFresh(known && new Set(rows?.filter((row) => !known.has(row))));
    const timer = setTimeout(() => setFresh(undefined), FLASH_MS);
    return () => clearTimeout(timer);
  }, [rows]);
  return fresh;
}

interface Props {
  answer: Answer;
  look?: Look;
  /** Shown after the count. */
  note?: ReactNode;
}

export function Results({ answer, look, note }: Props) {
  const { origin, plan, text, isEndless, isLoading, isCutShort, more } = answer;
  const [chosen, choose] = useState(look?.view ?? (plan ? 'plan' : preferredView.get()));
  const [isLive, setLive] = useState(Boolean(look?.isLive));
  const [dialog, openDialog] = useDialog();
  // What this viewer has changed since the rows were read, and the last rows that it saw live.
  const [edits, setEdits] = useState<ReadonlyMap<unknown, Document | null>>(new Map());
  const [lastLive, setLastLive] = useState<readonly unknown[]>();

  const live = useLiveQuery(() => (isLive ? origin?.live() : null), [isLive]);
  const read = live.data ?? lastLive ?? answer.rows;
  const rows = useMemo(() => {
    const latest = (row: unknown): unknown[] =>
      edits.has(row) ? (edits.get(row) ? latest(edits.get(row)) : []) : [row];
    return edits.size === 0 || live.data ? read : read.flatMap(latest);
  }, [read, edits, live.data]);
  const fresh = useFresh(isEndless ? rows : live.data);
  const lifetimes = useLifetimes(origin);
  const chart = useMemo(() => chartable(rows), [rows]);

  const available = {
    table: !plan,
    tree: true,
    json: true,
    text,
    chart: chart && !isEndless && !(origin?.isWhole && rows.length > MAX_GROUPS),
    plan: plan ?? origin,
  };
  const views = (Object.keys(NAMES) as View[]).filter((view) => available[view]);
  const view = views.includes(chosen) ? chosen : views[0];

  async function edit(row: unknown) {
    const { database: db, collection = '' } = origin as Origin;
    const document = await readExactly(database(db).collection(collection), (row as Document)._id);
    if (!document) throw new Error('That document is no longer there.');
    const onSaved = (saved: Document | null) => setEdits((before) => new Map(before).set(row, saved));
    openDialog((close) => (
      <EditDocument db={db} collection={collection} document={document} onSaved={onSaved} onClose={close} />
    ));
  }
  const onEdit = origin?.isWhole && origin.collection ? (row: unknown) => void edit(row).catch(report) : undefined;

  function content() {
    if (view === 'plan') return plan ? <Plan plan={plan} /> : origin && <AskedPlan explain={origin.explain} />;
    if (view === 'chart') return chart && <Chart rows={rows} {...chart} />;
    if (view === 'text') {
      return (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
        <pre className="printout" tabIndex={0}>
          <Coloured text={text ?? ''} />
        </pre>
      );
    }
    if (rows.length === 0)
      return <Empty icon={Inbox} title={isEndless || isLive ? 'No documents yet' : 'No documents'} />;
    const List = LISTS[view];
    return <List rows={rows} fresh={fresh} isEndless={isEndless} onEdit={onEdit} />;
  }

  return (
    <section className="results" aria-label="Results">
      <div className="toolbar">
        <Choice
          label="View"
          value={view}
          options={views.map((view) => [view, NAMES[view]] as const)}
          onChange={(next) => {
            choose(next);
            if (next in LISTS || next === 'text') preferredView.set(next);
          }}
        />
        <span className="summary">
          {!plan && (
            <strong>
              {isLoading ? 'Reading…' : `${isCutShort ? 'First ' : ''}${counted(rows.length, 'document')}`}
            </strong>
          )}
          {note}
        </span>
        {more && <Button onClick={() => more().catch(report)}>Read more</Button>}
        {origin && !isCutShort && !isLoading && (
          <Button
            icon={Radio}
            aria-pressed={isLive}
            title="Keep this result current, whichever tab writes"
            onClick={() => {
              setLastLive(live.data ?? lastLive);
              setLive(!isLive);
            }}
          >
            Live
          </Button>
        )}
      </div>
      <Problem>{live.error?.message}</Problem>
      <Lifetimes value={lifetimes}>
        <Fence key={view}>{content()}</Fence>
      </Lifetimes>
      {dialog}
    </section>
  );
}
