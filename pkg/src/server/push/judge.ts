// Judges the steps of a batch that has run, from how many documents each matched and what the documents are now.
//
// Every statement carried the write filter. So a later step that matched shows that the document still satisfied it,
// and only the last step that matched needs a check of its own.

import type { Access } from '../base/access.js';
import { changedMeanwhile, conflict, forbidden, missing, type Rejection } from '../base/rejection.js';
import { ABSENT, type Status, survey } from '../mongo/survey.js';
import type { Result, Transaction } from '../mongo/transaction.js';
import type { Step, Target } from './plan.js';
import { wouldChange } from './trials.js';

export type Verdict =
  | { is: 'accepted' }
  /** An insert that the user may not read. */
  | { is: 'hidden' }
  | { is: 'rejected'; rejection: Rejection }
  /** It can be judged only at the start of a batch. */
  | { is: 'unknown' };

const ACCEPTED: Verdict = { is: 'accepted' };
const OPEN: Status = { copies: 1, writable: 1, isReadable: true, size: 0 };

const rejected = (rejection: Rejection): Verdict => ({ is: 'rejected', rejection });

/** The verdicts come in the order of the steps. */
export async function judge(
  transaction: Transaction,
  { access, isSharded }: { access: Access; isSharded: boolean },
  steps: Step[],
  resultOf: (step: Step) => Result,
): Promise<Map<Step, Verdict>> {
  const applied = steps.filter((step) => resultOf(step).isMatched);
  const lastApplied = new Map<Target, Step>(applied.map((step) => [step.target, step]));
  const isOpen = ({ write: { collection } }: Step) =>
    !isSharded && access.to(collection).read?.matchesAll && access.to(collection).write?.matchesAll;
  const doubtful = steps.filter((step) => !isOpen(step) && lastApplied.get(step.target)?.statement.op !== 'delete');
  const addresses = new Map(doubtful.map(({ write }) => [write.key, write]));
  const statuses = await survey(transaction, access, [...addresses.values()]);

  /** What a step left, or for one that matched nothing, what it met. */
  const statusAfter = (step: Step): Status => {
    const isFollowed = step.write.seq < (lastApplied.get(step.target)?.write.seq ?? 0);
    return isOpen(step) || isFollowed ? OPEN : (statuses.get(step.write.key) ?? ABSENT);
  };
  const verdicts = new Map<Step, Verdict>();
  const undecided: Step[] = [];
  for (const step of steps) {
    const verdict = (resultOf(step).isMatched ? judgeApplied : judgeMissed)(step, statusAfter(step));
    verdicts.set(step, verdict ?? { is: 'unknown' });
    if (!verdict) undecided.push(step);
  }
  for (const [step, changes] of await wouldChange(transaction.db, undecided, applied)) {
    verdicts.set(step, changes ? rejected(unmatched(step)) : ACCEPTED);
  }
  return verdicts;
}

function judgeApplied({ statement, target: { before } }: Step, after: Status): Verdict {
  if (statement.op === 'delete') return ACCEPTED;
  // A twin on another shard must neither be made, nor satisfy the write filter in the document's place.
  const isAllowed = after.writable >= Math.max(1, before.writable) && after.copies <= Math.max(1, before.copies);
  if (after !== OPEN && !isAllowed) return rejected(forbidden());
  return statement.op === 'insert' && !after.isReadable ? { is: 'hidden' } : ACCEPTED;
}

/** Undefined if it depends on whether the write would change the document. */
function judgeMissed(step: Step, met: Status): Verdict | undefined {
  const { write } = step;
  if (!met.isReadable) return write.kind === 'delete' ? ACCEPTED : rejected(write.inserts ? forbidden() : missing());
  if (!met.writable) return rejected(forbidden());
  const mayBeExcused = write.kind !== 'delete' && write.document('filter') && !write.document('base');
  return mayBeExcused ? undefined : rejected(unmatched(step));
}

function unmatched({ write }: Step): Rejection {
  if (write.document('base')) return changedMeanwhile();
  if (write.document('filter')) return conflict('the document no longer matches the filter of this write');
  return conflict('the array item that this update names is gone');
}
