/**
 * The live-query methods of a store. `subscribe(band, onRows)` follows the orders whose total is in a band.
 * @param {(band: { from: number, to: number }, onRows: (rows: object[]) => void) => void} subscribe
 */
export function watching(subscribe, updateOne) {
  let onRows = () => {};
  const follow = (band) =>
    new Promise((started) =>
      subscribe(band, (rows) => {
        started();
        onRows(rows);
      }),
    );
  return {
    watch: (bands) => Promise.all(bands.map(follow)),
    /** Resolves when a subscriber has the change and it is stored. */
    async updateWatched({ id, revision }) {
      const delivered = new Promise((resolve) => {
        onRows = (rows) => rows.some((row) => row._id === id && row.revision === revision) && resolve();
      });
      await Promise.all([updateOne({ id, revision }), delivered]);
    },
  };
}
