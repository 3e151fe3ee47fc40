/** The methods of a store that runs MongoDB's pipelines. */
export const queries = (aggregate) => ({
  aggregate,
  sumByStatus: (field) => aggregate([{ $group: { _id: '$status', sum: { $sum: `$${field}` } } }]),
});
