import type { Document } from 'bson';
import { requireArray, sortFrom } from '../arguments.js';
import type { Caller } from '../caller.js';
import type { AggregateOptions, ExplainVerbosity, Sort } from '../types/options.js';
import type { Untyped } from '../types/schema.js';
import { AbstractCursor } from './abstract.js';

export class AggregationCursor<T = Untyped> extends AbstractCursor<T, AggregateOptions> {
  readonly pipeline: Document[];

  constructor(
    parent: Caller,
    /** 1 for a pipeline that reads no collection. */
    private readonly collection: string | 1,
    pipeline: readonly Document[],
    options: AggregateOptions | undefined,
  ) {
    super(parent, options);
    requireArray(pipeline, 'a pipeline');
    this.pipeline = [...pipeline];
  }

  protected prepare(options: AggregateOptions): [Caller, (batchSize: number | undefined) => Document] {
    const caller = this.parent.with(options);
    const { collection, pipeline } = this;
    const last = pipeline.at(-1);
    if (last?.$out || last?.$merge) {
      return [caller, () => caller.asWrite({ aggregate: collection, pipeline, cursor: {} })];
    }
    return [caller, (batchSize) => caller.asRead({ aggregate: collection, pipeline, cursor: { batchSize } })];
  }

  clone(): AggregationCursor<T> {
    return new AggregationCursor(this.parent, this.collection, this.pipeline, this.options);
  }

  override map<U>(transform: (document: T) => U): AggregationCursor<U> {
    return super.map(transform) as AggregationCursor<U>;
  }

  explain(verbosity?: ExplainVerbosity): Promise<Document> {
    return this.explained(verbosity);
  }

  addStage<U = T>(stage: Document): AggregationCursor<U> {
    this.requireUnstarted();
    this.pipeline.push(stage);
    return this as Untyped;
  }

  group<U = T>($group: Document): AggregationCursor<U> {
    return this.addStage({ $group });
  }

  project<U extends Document = Document>($project: Document): AggregationCursor<U> {
    return this.addStage({ $project });
  }

  match($match: Document): AggregationCursor<T> {
    return this.addStage({ $match });
  }

  sort(sort: Sort): AggregationCursor<T> {
    return this.addStage({ $sort: sortFrom(sort) });
  }

  skip($skip: number): AggregationCursor<T> {
    return this.addStage({ $skip });
  }

  limit($limit: number): AggregationCursor<T> {
    return this.addStage({ $limit });
  }

  unwind($unwind: Document | string): AggregationCursor<T> {
    return this.addStage({ $unwind });
  }

  lookup($lookup: Document): AggregationCursor<T> {
    return this.addStage({ $lookup });
  }

  redact($redact: Document): AggregationCursor<T> {
    return this.addStage({ $redact });
  }

  geoNear($geoNear: Document): AggregationCursor<T> {
    return this.addStage({ $geoNear });
  }

  out($out: string | { db: string; coll: string }): AggregationCursor<T> {
    return this.addStage({ $out });
  }
}
