// The view is named after `#`, so that any static host serves every address.

import { Store } from './store';

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const read = (): string[] => location.hash.slice(1).split('?')[0].split('/').filter(Boolean).map(decoded);

export const route = new Store(read());
addEventListener('hashchange', () => route.set(read()));

export const href = (...parts: (string | number)[]): string => `#/${parts.map(encodeURIComponent).join('/')}`;

export function go(...parts: (string | number)[]): void {
  location.hash = href(...parts);
}

export const linkWith = (code: string): string => new URL(`#/?${new URLSearchParams({ code })}`, location.href).href;

/** The code of a shared link, which is taken out of the address so that a reload keeps later edits. */
export function takeSharedCode(): string | null {
  const code = new URLSearchParams(/\?.*/.exec(location.hash)?.[0]).get('code');
  if (code === null) return null;
  history.replaceState(null, '', href());
  route.set([]);
  return code;
}
