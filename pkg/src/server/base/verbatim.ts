// A BSON value that the serializer copies as it is.
//
// MongoDB stores values that JavaScript cannot hold, such as invalid UTF-8 or a regex with the flag `g`, and we must
// name them in commands: in an `_id`, or in a pre-image. The driver has no way to embed raw BSON. But its serializer
// lets an ObjectId write its own payload and say how long that was, so this class poses as one, and then corrects the
// type byte that the serializer has written. The tests of unusual documents fail if a release of `bson` changes that.

import { ObjectId } from 'bson';
import { Tag } from '../../bson/tags.js';

const UNUSED_ID = new Uint8Array(12);

export class Verbatim extends ObjectId {
  constructor(
    private readonly tag: number,
    private readonly payload: Uint8Array,
  ) {
    super(UNUSED_ID);
  }

  /** The type byte is found by searching back through the field's name, so the name must not hold that byte. */
  static fitsUnder(name: string): boolean {
    return !name.includes(String.fromCharCode(Tag.ObjectId));
  }

  serializeInto(buffer: Uint8Array, at: number): number {
    buffer[buffer.lastIndexOf(Tag.ObjectId, at - 1)] = this.tag;
    buffer.set(this.payload, at);
    return this.payload.length;
  }
}
