// A write whose filter no longer matches is still accepted if it would change nothing. MongoDB decides that: the write
// is tried on a copy of its document, in a transaction of its own that is always aborted.

import type { Db } from 'mongodb';
import { documentOf } from '../base/raw.js';
import { TRIALS } from '../mongo/mongo.js';
import { deleteOne, insertOne, type Statement } from '../mongo/statements.js';
import { abortAfter, type Result, StatementError } from '../mongo/transaction.js';
import { change } from './change.js';
import { isPermanent } from './failures.js';
import type { Step, Target } from './plan.js';

/** A document is copied again for each unit that is tried on it, until the copies come to this. */
const COPY_BYTES = 16 << 20;

/** A stretch of steps on one copy. After a tried write has changed it, it no longer stands for the document. */
interface TrialCopy {
  isSpoilt: boolean;
  last: Step;
  /** It has had no step that was applied to the real document, so a fresh copy would be as good. */
  isOriginal: boolean;
}

/**
 * Says for each of the `missed` steps whether it would change its document. `applied` are the steps that did run, which
 * bring a copy to the state that a missed one met. A step has no answer if an earlier one that would change the
 * document, or fail, was in its way.
 */
export async function wouldChange(db: Db, missed: Step[], applied: Step[]): Promise<Map<Step, boolean>> {
  const lastMissed = new Map(missed.map(({ target, write }) => [target, write.seq]));
  const leading = applied.filter(({ target, write }) => write.seq < (lastMissed.get(target) ?? 0));
  const steps = [...missed, ...leading].sort((a, b) => a.write.seq - b.write.seq);
  const trial = new Trial(new Set(missed));
  // Documents of different collections may have the same id.
  for (const group of Map.groupBy(steps, ({ write }) => write.collection).values()) await trial.run(db, group);
  return trial.answers;
}

class Trial {
  readonly answers = new Map<Step, boolean>();
  private copiedBytes = 0;

  constructor(private readonly missed: Set<Step>) {}

  async run(db: Db, steps: Step[]): Promise<void> {
    const copies = new Map<Target, TrialCopy>();
    const statements: Statement[] = [];
    const tried: { step: Step; statement: Statement; copy: TrialCopy }[] = [];
    for (const step of steps) {
      const { write, target } = step;
      let copy = copies.get(target);
      if (!copy || (copy.isOriginal && copy.last.unit !== step.unit && this.copiedBytes < COPY_BYTES)) {
        const document = target.contents && (documentOf(target.contents) as object);
        if (copy) statements.push(deleteOne(TRIALS, write.id));
        if (document) statements.push(insertOne(TRIALS, document));
        this.copiedBytes += target.contents?.length ?? 0;
        copy = { isSpoilt: false, last: step, isOriginal: true };
        copies.set(target, copy);
      }
      const isInsert = step.statement.op === 'insert';
      const statement = isInsert ? { ...step.statement, collection: TRIALS } : change(TRIALS, write, []);
      statements.push(statement);
      copy.last = step;
      if (this.missed.has(step)) tried.push({ step, statement, copy });
      else copy.isOriginal = false;
    }

    let results: Map<Statement, Result>;
    try {
      results = await abortAfter(db, (transaction) => transaction.run(statements));
    } catch (error) {
      if (!(error instanceof StatementError && isPermanent(error))) throw error;
      results = error.results.set(error.statement, { isMatched: false, isChanged: false });
    }
    for (const { step, statement, copy } of tried) {
      const result = results.get(statement);
      if (!result || copy.isSpoilt) continue;
      copy.isSpoilt = result.isChanged;
      // A write that fails, or whose array item is gone, has not found its work done either.
      this.answers.set(step, result.isChanged || !result.isMatched);
    }
  }
}
