// The driver's fluent way to put a bulkWrite together.

import type { Document } from 'bson';
import { MongoAPIError } from '../errors.js';
import type { BulkWriteOptions, CollationOptions, Hint } from '../types/options.js';
import type { AnyBulkWriteOperation } from './bulk.js';
import type { BulkWriteResult } from './bulk-result.js';

type Execute = (operations: Document[], options: BulkWriteOptions | undefined) => Promise<BulkWriteResult>;

export class BulkOperation {
  private readonly operations: Document[] = [];
  private executed = false;

  constructor(private readonly send: Execute) {}

  get length(): number {
    return this.operations.length;
  }

  raw(operation: AnyBulkWriteOperation): this {
    this.operations.push(operation);
    return this;
  }

  insert(document: Document): this {
    return this.raw({ insertOne: { document } });
  }

  find(filter: Document): FindOperators {
    return new FindOperators(this, { filter });
  }

  async execute(options?: BulkWriteOptions): Promise<BulkWriteResult> {
    if (this.executed) throw new MongoAPIError('This batch has already been executed, create new batch to execute');
    this.executed = true;
    return this.send(this.operations, options);
  }
}

export class FindOperators {
  constructor(
    private readonly bulk: BulkOperation,
    private readonly model: { filter: Document } & Document,
  ) {}

  private set(options: Document): this {
    Object.assign(this.model, options);
    return this;
  }

  upsert(): this {
    return this.set({ upsert: true });
  }

  collation(collation: CollationOptions): this {
    return this.set({ collation });
  }

  arrayFilters(arrayFilters: Document[]): this {
    return this.set({ arrayFilters });
  }

  hint(hint: Hint): this {
    return this.set({ hint });
  }

  update(update: Document): BulkOperation {
    return this.bulk.raw({ updateMany: { ...this.model, update } });
  }

  updateOne(update: Document): BulkOperation {
    return this.bulk.raw({ updateOne: { ...this.model, update } });
  }

  replaceOne(replacement: Document): BulkOperation {
    return this.bulk.raw({ replaceOne: { ...this.model, replacement } });
  }

  delete(): BulkOperation {
    return this.bulk.raw({ deleteMany: this.model });
  }

  deleteOne(): BulkOperation {
    return this.bulk.raw({ deleteOne: this.model });
  }
}
