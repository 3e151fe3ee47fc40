const WRITES = ['bulk', 'inserts', 'updates', 'concurrent', 'update-many', 'delete-many', 'file-write'];

/**
 * `module` is the adapter in this folder; `assets` is whatever else the page downloads for it.
 * A store with `rows` takes part in no others.
 * @type {Record<string, { title: string, module: string, options?: object, assets?: string[], rows?: string[] }>}
 */
export const STORES = {
  satcheldb: { title: 'satcheldb', module: 'satcheldb' },
  strict: { title: 'satcheldb, strict', module: 'satcheldb', options: { strict: true }, rows: WRITES },
  bare: { title: 'Bare commit', module: 'bare', rows: ['bulk', 'inserts', 'updates'] },
  dexie: { title: 'Dexie', module: 'dexie' },
  'dexie-live': { title: 'Dexie', module: 'dexie', options: { cache: 'immutable' } },
  lokijs: { title: 'LokiJS', module: 'lokijs' },
  sqlite: { title: 'SQLite', module: 'sqlite', assets: ['/sqlite-worker.js', '/sqlite3.wasm'] },
  mingo: { title: 'mingo', module: 'mingo' },
  minisearch: { title: 'MiniSearch', module: 'minisearch' },
};

export const isPeer = (name) => !['satcheldb', 'bare'].includes(STORES[name].module);
