// Updates, checked against the collection's document type.

import type { Document, Timestamp } from 'bson';
import type { Condition, ElementFilter, NumericType } from './filter.js';
import type { Flatten, Named, Untyped, UpdatePaths, WhileGeneric, WithId } from './schema.js';

/** The paths whose value may be a `Kind`. */
type Holding<Paths, Kind> = {
  [Path in keyof Paths as unknown extends Paths[Path]
    ? Path
    : [Extract<Paths[Path], Kind>] extends [never]
      ? never
      : Path]: Paths[Path];
};

type Each<Paths, Operand> = { [Path in keyof Paths]?: Operand };
type Arrays<Paths> = Holding<Paths, readonly unknown[]>;
type Item<List> = unknown extends List ? Untyped : Flatten<Extract<List, readonly unknown[]>>;

interface PushEach<T> {
  $each: readonly T[];
  $position?: number;
  $slice?: number;
  $sort?: 1 | -1 | Record<string, 1 | -1>;
}

interface Operators<in out Paths, in out Lists = Arrays<Paths>> {
  $set?: Partial<Paths>;
  $setOnInsert?: Partial<Paths>;
  $min?: Partial<Paths>;
  $max?: Partial<Paths>;
  $unset?: Each<Paths, '' | true | 1>;
  /** Any name, since the old one has usually left the type. */
  $rename?: Record<string, string>;
  $inc?: Each<Holding<Paths, NumericType>, NumericType>;
  $mul?: Each<Holding<Paths, NumericType>, NumericType>;
  $bit?: Each<Holding<Paths, NumericType>, { and?: NumericType; or?: NumericType; xor?: NumericType }>;
  $currentDate?: Each<Holding<Paths, Date | Timestamp>, true | { $type: 'date' | 'timestamp' }>;
  $push?: { [Path in keyof Lists]?: Item<Lists[Path]> | PushEach<Item<Lists[Path]>> };
  $addToSet?: { [Path in keyof Lists]?: Item<Lists[Path]> | { $each: readonly Item<Lists[Path]>[] } };
  $pop?: Each<Lists, 1 | -1>;
  $pull?: { [Path in keyof Lists]?: Condition<Item<Lists[Path]>> | ElementFilter<Item<Lists[Path]>> };
  $pullAll?: { [Path in keyof Lists]?: readonly Item<Lists[Path]>[] };
}

type OperatorsOn<Paths> = Operators<Paths> | Operators<Named<Paths>>;

export type UpdateFilter<T> =
  ([T] extends [infer Known] ? OperatorsOn<UpdatePaths<WithId<Known>>> : never) | WhileGeneric<T>;

/** Operators, or the stages of a pipeline. */
export type Update<T> = UpdateFilter<T> | readonly Document[];
