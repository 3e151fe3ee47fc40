// Where in a command a value stands, which decides what `undefined` means there.

// biome-ignore lint/suspicious/noConstEnum: it never leaves the bundle
export const enum Place {
  /** In a document or an update: it becomes null, or is left out under `ignoreUndefined`. */
  Data,
  /** In a filter: it is refused, because neither reading is safe in, say, `deleteMany({ owner })`. */
  Filter,
  /** In a pipeline: as in data, except under `$match`. */
  Pipeline,
  /** Among a command's options: it is left out. */
  Options,
  /** In one of batchWrite's `ops`, where `update` holds options and not, as elsewhere, data. */
  Operation,
}

/** The place of the values that stand inside the field `name`. */
export function placeInside(place: Place, name: string): Place {
  if (place === Place.Data || place === Place.Filter) return place;
  if (place === Place.Pipeline) return name === '$match' ? Place.Filter : place;
  if (place === Place.Operation) return Place.Options;
  switch (name) {
    case 'filter':
    case 'q':
    case 'query':
    case 'arrayFilters':
    case 'partialFilterExpression':
      return Place.Filter;
    case 'pipeline':
      return Place.Pipeline;
    case 'updates':
    case 'deletes':
    case 'indexes':
    case 'explain':
    case 'cursor':
    case 'collation':
    case 'writeConcern':
    case 'file':
      return Place.Options;
    default:
      return Place.Data;
  }
}
