// Pulls by ann's device 'c', for tests that look at the pages themselves.
import { post } from './requests.mjs';

export const pullNotes = (site, header) => post(site, 'ann', { op: 'pull', collections: ['notes'], ...header });

/** Pulls until there is no more, confirming each page, and gives them all. */
export async function pullAll(site, header) {
  const pages = [await pullNotes(site, header)];
  while (pages.at(-1).hasMore) {
    const confirmed = Math.max(...pages.map(({ seq }) => seq));
    pages.push(await pullNotes(site, { ...header, checkpoint: pages.at(-1).checkpoint, confirmed }));
  }
  return pages;
}
