// What follows from a collection's document type: its ids, and every dotted path with the type found there.

import type { Document, ObjectId } from 'bson';

/** An ObjectId unless the type says otherwise; anything at all if it has an index signature. */
export type InferIdType<T> = T extends { _id: infer Id }
  ? Id
  : '_id' extends keyof T
    ? Exclude<T['_id'], undefined>
    : ObjectId;

/** `Omit` that keeps unions apart and index signatures whole. */
type Without<T, Key> = string extends keyof T ? T : T extends unknown ? Pick<T, Exclude<keyof T, Key>> : never;

export type WithId<T> = Without<T, '_id'> & { _id: InferIdType<T> };
export type WithoutId<T> = Without<T, '_id'>;
export type OptionalId<T> = Without<T, '_id'> & { _id?: InferIdType<T> };
export type OptionalUnlessRequiredId<T> = T extends { _id: unknown } ? T : OptionalId<T>;
export type Flatten<T> = T extends readonly (infer Item)[] ? Item : T;

/** The type of a value about which the schema says nothing. */
export type Untyped = Document[string];

type AnyFields<T> = { [Name in keyof T]?: Untyped };

/**
 * Any object while `T` is a type parameter, whose fields cannot be checked, and nothing once it is known: the condition
 * waits for `T`, and a mapped type of `never` is `never`.
 */
export type WhileGeneric<T> = AnyFields<[T] extends [infer _] ? never : Document>;

/**
 * Without patterns such as `items.${number}`. An object with a computed key has one type for every key, which no set of
 * patterns accepts; in a union with this it passes, and keys that are spelt out are still checked.
 */
export type Named<Paths> = string extends keyof Paths
  ? Paths
  : { [Path in keyof Paths as Record<never, never> extends Record<Path, 0> ? never : Path]: Paths[Path] };

export type Scalar =
  string | number | boolean | bigint | null | undefined | Date | RegExp | Uint8Array | { _bsontype: string };

interface Entry<Path extends string = string, Value = unknown> {
  path: Path;
  value: Value;
}

type Under<Prefix extends string, Inner> =
  Inner extends Entry<infer Path, infer Value> ? Entry<`${Prefix}.${Path}`, Value> : never;

/** `$[${string}]` also matches a longer path that ends in a bracket, so it can be strict only for a scalar. */
type Field<Name extends string, Value, Step extends string, Implicit, Depth extends unknown[]> =
  | Entry<Name, Name extends `$[${string}]` ? ([Value] extends [Scalar] ? Value : Untyped) : Value>
  | Under<Name, Entries<Value, Step, Implicit, [...Depth, 0]>>;

/**
 * Each path into `T`. `Step` is what may stand for an array's element; `Implicit` says whether a path may also pass
 * through an array without one. Below six levels any path is allowed, which is what ends a recursive type.
 */
type Entries<T, Step extends string, Implicit, Depth extends unknown[]> = unknown extends T
  ? Entry<string, Untyped>
  : T extends Scalar
    ? never
    : Depth['length'] extends 6
      ? Entry<string, Untyped>
      : T extends readonly (infer Item)[]
        ?
            | Field<Step, Item, Step, Implicit, Depth>
            | (Implicit extends true ? Entries<Item, Step, Implicit, [...Depth, 0]> : never)
        : string extends keyof T
          ? Entry<string, T[keyof T] extends Scalar ? T[keyof T] : Untyped>
          : { [Name in keyof T & string]-?: Field<Name, T[Name], Step, Implicit, Depth> }[keyof T & string];

type ByPath<All> = {
  [One in All as One extends Entry ? One['path'] : never]: One extends Entry ? One['value'] : never;
};

/** A type with an index signature allows any path, and still checks the fields that it names. */
type Paths<T, Step extends string, Implicit> = string extends keyof T ? T : ByPath<Entries<T, Step, Implicit, []>>;

/** The paths that a filter may name, each with its type. */
export type QueryPaths<T> = Paths<T, `${number}`, true>;

/** The paths that an update may name, each with its type. */
export type UpdatePaths<T> = Paths<T, `${number}` | '$' | `$[${string}]`, false>;
