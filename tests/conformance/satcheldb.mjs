// Adapter for the built package, in memory.
import { open } from 'satcheldb';

export default async () => {
  const fresh = () => open('conformance', { storage: 'memory' });
  let db = fresh();
  return {
    command: (doc) => db.command(doc, { promoteValues: false, bsonRegExp: true }),
    async reset() {
      try {
        await db.close();
      } finally {
        db = fresh();
      }
    },
    close: () => db.close(),
  };
};
