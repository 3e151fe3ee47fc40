/** The byte that names each BSON type. A const enum, so that the codec's switches compile to jump tables. */
// biome-ignore lint/suspicious/noConstEnum: it never leaves the bundle
export const enum Tag {
  End = 0,
  Double = 1,
  String = 2,
  Document = 3,
  Array = 4,
  Binary = 5,
  Undefined = 6,
  ObjectId = 7,
  Boolean = 8,
  Date = 9,
  Null = 10,
  Regex = 11,
  DbPointer = 12,
  Code = 13,
  Symbol = 14,
  CodeWithScope = 15,
  Int32 = 16,
  Timestamp = 17,
  Int64 = 18,
  Decimal128 = 19,
  MaxKey = 127,
  MinKey = 255,
}

/** The deprecated binary subtype, which repeats its length inside its payload. */
export const OLD_BINARY = 2;

export const TWO_TO_32 = 2 ** 32;
