import { shellOn } from '../state/evaluator';
import type { Completer } from './extensions';

/** Completes a document as if it were the argument of one of a collection's methods. */
export const completerWithin =
  (db: string, collection: string, method: string): Completer =>
  async (text) => {
    const call = `db.getCollection(${JSON.stringify(collection)}).${method}(`;
    const { from, options } = await shellOn(db).complete(call + text);
    return { from: from - call.length, options };
  };
