// What happens when the page opens: a first visit gets the sample shop and a first answer.

import { database, refreshNames, storedNames } from './databases';
import { report } from './notices';
import { route, takeSharedCode } from './route';
import { loadSample, SAMPLE } from './sample';
import { draft, isShared, run, setDraft } from './session';
import { remembered, Store } from './store';

const WELCOME = `// A MongoDB shell, on data that stays in your browser. Edit this and run it.
db.orders.find({ status: "shipped", total: { $gt: 200 } }).sort({ placedAt: -1 })`;

const hasVisited = remembered('visited', false);

export const isPreparing = new Store(!hasVisited.get());

/** A link only ever fills the editor. */
function acceptLink(): void {
  const code = takeSharedCode();
  if (code === null) return;
  setDraft(code);
  isShared.set(true);
}

async function seedOnce(): Promise<void> {
  const seed = async () => {
    const isThere = (await storedNames()).includes(SAMPLE) && (await database(SAMPLE).stats()).collections > 0;
    if (!isThere) await loadSample(database(SAMPLE));
  };
  // Two tabs may be opened at once.
  await (navigator.locks?.request('satcheldb-playground-sample', seed) ?? seed());
  hasVisited.set(true);
}

export async function start(): Promise<void> {
  if (!draft.get()) setDraft(WELCOME);
  acceptLink();
  addEventListener('hashchange', acceptLink);
  addEventListener('focus', () => refreshNames().catch(report));
  try {
    if (!hasVisited.get()) await seedOnce();
    await refreshNames();
  } catch (error) {
    return report(error);
  } finally {
    isPreparing.set(false);
  }
  if (draft.get() === WELCOME && !isShared.get() && route.get().length === 0) await run({ look: { view: 'table' } });
}
