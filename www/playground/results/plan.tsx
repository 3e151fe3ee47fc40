// The answer of `explain` as a diagram: documents flow from where they are found to the result.

import { ArrowRight } from 'lucide-react';
import { useEffect, useState } from 'react';
import type { Document } from 'satcheldb';
import { Problem } from '../parts/controls';
import { messageOf } from '../state/notices';
import { counted, number } from '../units';
import { brief } from './value';

const MEANINGS: Record<string, string> = {
  COLLSCAN: 'Reads every document',
  IXSCAN: 'Walks a range of an index',
  IDHACK: 'Looks up one _id',
  EXPRESS_IXSCAN: 'Looks up one key',
  COUNT_SCAN: 'Counts index keys',
  FETCH: 'Reads the documents that the keys point to',
  OR: 'Joins its inputs, without repeats',
  SORT: 'Sorts in memory',
  SKIP: 'Leaves out the first',
  LIMIT: 'Stops when it has enough',
  TEXT_MATCH: 'Looks up words in the text index',
  EOF: 'Nothing can match',
  UPDATE: 'Would change the documents',
  DELETE: 'Would delete the documents',
};

/** A scan that reads this many times what it gives could use an index. */
const WASTEFUL = 10;

const inputsOf = (stage: Document): Document[] => stage.inputStages ?? (stage.inputStage ? [stage.inputStage] : []);
const stagesOf = (stage: Document): Document[] => [stage, ...inputsOf(stage).flatMap(stagesOf)];

interface NodeProps {
  name: string;
  tone?: 'good' | 'poor' | 'result';
  meaning?: string;
  detail?: string;
  count?: string;
}

function Node({ name, tone, meaning, detail, count }: NodeProps) {
  return (
    <div className={`node ${tone ?? ''}`}>
      <strong>{name}</strong>
      {meaning && <span>{meaning}</span>}
      {detail && <code>{detail}</code>}
      {count && <b>{count}</b>}
    </div>
  );
}

/** A stage after its inputs. The engine counts for the whole plan, so `keys` go to the one stage that reads them all. */
function Flow({ stage, keys, documents }: { stage: Document; keys?: number; documents?: number }) {
  const inputs = inputsOf(stage);
  const name: string = stage.stage;
  const readsKeys = inputs.length > 1 || stage.indexName !== undefined;
  const readsDocuments = name === 'COLLSCAN' || name === 'FETCH';
  const detail = stage.keyPattern ?? stage.sortPattern ?? stage.limitAmount ?? stage.skipAmount;
  const count = readsKeys ? keys : readsDocuments ? documents : undefined;
  return (
    <div className="flow">
      {inputs.length > 0 && (
        <>
          <div className="inputs">
            {inputs.map((input, place) => (
              // biome-ignore lint/suspicious/noArrayIndexKey: a plan never changes
              <Flow key={place} stage={input} keys={readsKeys ? undefined : keys} documents={documents} />
            ))}
          </div>
          <ArrowRight className="arrow" />
        </>
      )}
      <Node
        name={name}
        tone={name === 'COLLSCAN' ? 'poor' : stage.indexName ? 'good' : undefined}
        meaning={MEANINGS[name]}
        detail={detail === undefined ? undefined : brief(detail)}
        count={count === undefined ? undefined : counted(count, readsKeys ? 'key' : 'document')}
      />
    </div>
  );
}

export function Plan({ plan }: { plan: Document }) {
  const { winningPlan = {} } = plan.queryPlanner;
  const stats: Document | undefined = plan.executionStats;
  const [returned, keys, documents, milliseconds] = [
    'nReturned',
    'totalKeysExamined',
    'totalDocsExamined',
    'executionTimeMillis',
  ].map((name) => stats && Number(stats[name]));
  const stages = stagesOf(winningPlan);
  const indexes = [...new Set(stages.map(({ indexName }) => indexName).filter(Boolean))];
  const pipeline = ((plan.command?.pipeline ?? []) as Document[]).flatMap(Object.keys);
  const scans = stages.some(({ stage }) => stage === 'COLLSCAN');
  const isWasteful = scans && pipeline.length === 0 && (documents ?? 0) > WASTEFUL * Math.max(returned ?? 0, WASTEFUL);
  const figures = {
    Returned: returned,
    'Documents read': documents,
    'Index keys read': keys,
    Milliseconds: milliseconds,
  };

  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
    <section className="plan" aria-label="Query plan" tabIndex={0}>
      {stats && (
        <dl className="figures">
          {Object.entries(figures).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{number(value ?? 0)}</dd>
            </div>
          ))}
        </dl>
      )}
      <div className="flow">
        <Flow stage={winningPlan} keys={keys} documents={documents} />
        {pipeline.length > 0 && (
          <>
            <ArrowRight className="arrow" />
            <Node name="Pipeline" detail={pipeline.join(' → ')} />
          </>
        )}
        <ArrowRight className="arrow" />
        <Node name="Result" tone="result" count={returned === undefined ? undefined : counted(returned, 'document')} />
      </div>
      <p>
        {indexes.length > 0
          ? `The query uses the index ${indexes.join(' and ')}.`
          : scans && 'The query uses no index.'}
        {isWasteful && ' One on the fields that it filters or sorts by would spare most of these reads.'}
        {!stats && ' Add "executionStats" to explain() for the counts.'}
      </p>
    </section>
  );
}

/** Asks for a plan, and draws it. */
export function AskedPlan({ explain }: { explain(): Promise<Document> }) {
  const [plan, setPlan] = useState<Document>();
  const [problem, setProblem] = useState('');
  useEffect(() => void explain().then(setPlan, (error) => setProblem(messageOf(error))), [explain]);
  return plan ? <Plan plan={plan} /> : <Problem>{problem}</Problem>;
}
