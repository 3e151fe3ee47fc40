// The floor under any store on IndexedDB: each write is one fenced commit of its own arguments, and nothing else.
import { Model } from '../model.mjs';

const settled = (target, event) =>
  new Promise((resolve, reject) => {
    target[event] = () => resolve(target.result);
    target.onerror = target.onabort = () => reject(target.error);
  });

export async function connect() {
  const opening = indexedDB.open('bench');
  opening.onupgradeneeded = () => opening.result.createObjectStore('log');
  const db = await settled(opening, 'onsuccess');
  const read = (method) => settled(db.transaction('log').objectStore('log')[method](), 'onsuccess');
  let revision = await read('count');
  const logged = (method) => (argument) => {
    const transaction = db.transaction('log', 'readwrite', { durability: 'relaxed' });
    const log = transaction.objectStore('log');
    log.getKey(IDBKeyRange.lowerBound(++revision, true));
    log.add(new TextEncoder().encode(JSON.stringify([method, argument])), revision);
    transaction.commit();
    return settled(transaction, 'oncomplete');
  };
  return {
    insertOne: logged('insertOne'),
    insertMany: logged('insertMany'),
    updateOne: logged('updateOne'),
    async all() {
      const model = new Model();
      for (const record of await read('getAll')) {
        const [method, argument] = JSON.parse(new TextDecoder().decode(record));
        model[method](argument);
      }
      return model.all();
    },
    close: () => db.close(),
  };
}
