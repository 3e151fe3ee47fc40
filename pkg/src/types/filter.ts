// Filters, checked against the collection's document type.

import type { Binary, BSONRegExp, BSONType, Decimal128, Document, Double, Int32, Long } from 'bson';
import type { Named, QueryPaths, Scalar, Untyped, WhileGeneric, WithId } from './schema.js';

export type NumericType = number | bigint | Int32 | Long | Double | Decimal128;

/** What a value of type `T` may be compared with: numbers of any type, and for an array also its elements. */
type Comparable<T> = T extends readonly (infer Item)[]
  ? T | Comparable<Item>
  : T extends undefined
    ? null
    : T extends NumericType
      ? number extends T
        ? NumericType
        : T | Exclude<NumericType, number> | (T extends number ? never : number)
      : T;

type Pattern<T> = T extends string ? RegExp | BSONRegExp : T extends readonly (infer Item)[] ? Pattern<Item> : never;
type Match<T> = Comparable<T> | Pattern<T>;
type Elements<T> = T extends readonly (infer Item)[] ? Item : never;
type TypeName = keyof typeof BSONType | BSONType | 'number';
type BitMask = number | readonly number[] | Binary | Uint8Array;

/** A condition on one element of an array, as in `$elemMatch` and `$pull`. */
export type ElementFilter<Item> = Item extends Scalar | readonly unknown[] ? FilterOperators<Item> : Conditions<Item>;

export interface FilterOperators<in out T> {
  $eq?: Comparable<T> | null;
  $ne?: Comparable<T> | null;
  $gt?: Comparable<T>;
  $gte?: Comparable<T>;
  $lt?: Comparable<T>;
  $lte?: Comparable<T>;
  $in?: readonly (Match<T> | null)[];
  $nin?: readonly (Match<T> | null)[];
  $not?: FilterOperators<T> | Pattern<T>;
  $exists?: boolean;
  $type?: TypeName | readonly TypeName[];
  $mod?: readonly [divisor: number, remainder: number];
  $regex?: [Pattern<T>] extends [never] ? never : string | RegExp | BSONRegExp;
  $options?: string;
  $all?: readonly (Match<T> | { $elemMatch: ElementFilter<Elements<T>> })[];
  $elemMatch?: ElementFilter<Elements<T>>;
  $size?: [Elements<T>] extends [never] ? never : number;
  $bitsAllClear?: BitMask;
  $bitsAllSet?: BitMask;
  $bitsAnyClear?: BitMask;
  $bitsAnySet?: BitMask;
  $geoWithin?: Document;
  $geoIntersects?: Document;
  $near?: Document;
  $nearSphere?: Document;
  $minDistance?: number;
  $maxDistance?: number;
}

export type Condition<T> = unknown extends T ? Untyped : Match<T> | FilterOperators<T> | null;

export interface RootFilterOperators<in out T> {
  $and?: Conditions<T>[];
  $or?: Conditions<T>[];
  $nor?: Conditions<T>[];
  $expr?: Untyped;
  $jsonSchema?: Document;
  $text?: { $search: string; $language?: string; $caseSensitive?: boolean; $diacriticSensitive?: boolean };
  $comment?: string | Document;
}

type ConditionsOn<in out Paths> = { [Path in keyof Paths]?: Condition<Paths[Path]> };
type WithRoot<T, Paths> = ConditionsOn<Paths> & RootFilterOperators<T>;

/** Behind `infer`, so that the compiler does not try to list the paths of a type parameter. */
type Conditions<T> = [T] extends [infer Known]
  ? WithRoot<Known, QueryPaths<Known>> | WithRoot<Known, Named<QueryPaths<Known>>>
  : never;

export type Filter<T> = Conditions<WithId<T>> | WhileGeneric<T>;
