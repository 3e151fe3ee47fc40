/**
 * `module` is the adapter in this folder; `assets` is whatever else the page downloads for it.
 * @type {Record<string, { title: string, module: string, options?: object, assets?: string[] }>}
 */
export const STORES = {
  satcheldb: { title: 'satcheldb', module: 'satcheldb' },
  strict: { title: 'satcheldb, strict', module: 'satcheldb', options: { strict: true } },
  dexie: { title: 'Dexie', module: 'dexie' },
  lokijs: { title: 'LokiJS', module: 'lokijs' },
  sqlite: { title: 'SQLite', module: 'sqlite', assets: ['/sqlite-worker.js', '/sqlite3.wasm'] },
  mingo: { title: 'mingo', module: 'mingo' },
  minisearch: { title: 'MiniSearch', module: 'minisearch' },
};

export const isOurs = (name) => STORES[name].module === 'satcheldb';
