// What `authorize` grants, checked and compiled. Whatever it does not name is denied.

import { createHash } from 'node:crypto';
import { type Document, ObjectId } from 'bson';
import { encodeCommand } from '../../bson/encode.js';
import { filesOf } from '../../sync/protocol.js';
import { bufferOf, type Exact, exact } from './raw.js';

export interface CollectionGrant {
  /** A filter for the documents that go to the user's devices. `{}` is all of them; without it, none. */
  read?: Document;
  /** A filter that a document must satisfy before and after a write. Without it, nothing may be written. */
  write?: Document;
}

export interface Grant {
  /** Stays the same for as long as the account exists. */
  user: string;
  /** A grant for `<bucket>.files` covers the chunks of those files too. */
  collections: Record<string, CollectionGrant | undefined>;
}

/** The handler's own collections start with this. */
export const OWN_PREFIX = 'satchel.';

type OnError = (error: unknown) => void;

function hasExpr(value: unknown): boolean {
  if (value instanceof Map) return value.has('$expr') || [...value.values()].some(hasExpr);
  return Array.isArray(value) && value.some(hasExpr);
}

export class Filter {
  readonly query: Exact;
  /** The conditions of `query` that hold no `$expr`, and so cannot fail on a document. */
  readonly safePart: Exact;
  /** Whether a query that held it has failed during this request, perhaps because of its `$expr`. */
  hasFailed = false;
  private isReported = false;
  /** Equal for equal filters. */
  readonly digest: string;
  /** Bytes that every match holds. */
  private readonly needles: Uint8Array[] = [];

  constructor(
    filter: Document,
    /** What an error calls it. */
    readonly name: string,
    private readonly onError: OnError,
  ) {
    // Our encoder refuses `undefined`, where the driver would match every document that lacks the field.
    const bytes = encodeCommand({ filter }, false).slice();
    const query = exact(bytes).get('filter');
    if (!(query instanceof Map)) throw new TypeError('read and write must be filters, such as { owner: user } or {}');
    this.query = query;
    this.safePart = new Map([...query].filter((condition) => !hasExpr(new Map([condition]))));
    this.digest = createHash('sha256').update(bytes).digest('base64');
    for (const [path, value] of query) {
      if (path.startsWith('$')) continue;
      if (typeof value === 'string') this.needles.push(new TextEncoder().encode(`${value}\0`));
      else if (value instanceof ObjectId) this.needles.push(value.id);
    }
  }

  get matchesAll(): boolean {
    return this.query.size === 0;
  }

  get canFail(): boolean {
    return this.safePart.size < this.query.size;
  }

  /** Tells the app of the first document in a request that it fails on. */
  report(cause: Error): void {
    if (this.isReported) return;
    this.isReported = true;
    this.onError(new Error(`${this.name} fails on a document, which counts as no match: ${cause.message}`, { cause }));
  }

  /** False only if `doc` cannot match. It spares MongoDB a question from each idle client at each write. */
  mayMatch(doc: Uint8Array): boolean {
    return this.needles.every((needle) => bufferOf(doc).includes(bufferOf(needle)));
  }
}

export interface Rule {
  read?: Filter;
  write?: Filter;
}

/** The filter of each collection that a user may read. */
export type ReadFilters = ReadonlyMap<string, Filter>;

/** Not an array, a Map or a promise, in which a rule would find none of its keys. */
const isObject = (value: unknown): value is object => Object.prototype.toString.call(value) === '[object Object]';

function refuseUnknownKeys(value: object, known: string[], where: string): void {
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new TypeError(`authorize gave the unknown key '${unknown}' in ${where}, which takes ${known.join(' and ')}`);
}

/** Checks every rule, whichever collections a request names, so that a misspelt one shows at the first request. */
function checkGrant(grant: Grant): void {
  if (isObject(grant)) refuseUnknownKeys(grant, ['user', 'collections'], 'a grant');
  if (typeof grant.user !== 'string' || !grant.user || !isObject(grant.collections)) {
    throw new TypeError('authorize must give null, or { user, collections } with a user that is a string');
  }
  for (const [name, rule] of Object.entries(grant.collections)) {
    if (rule === undefined) continue;
    if (!isObject(rule)) throw new TypeError(`authorize gave a rule for '${name}' that is not { read, write }`);
    refuseUnknownKeys(rule, ['read', 'write'], `the rule for '${name}'`);
  }
}

export class Access {
  readonly user: string;
  private readonly rules = new Map<string, Rule>();

  constructor(
    private readonly grant: Grant,
    private readonly onError: OnError,
  ) {
    checkGrant(grant);
    this.user = grant.user;
  }

  /** The rule for a collection, which for chunks is that of their files. */
  to(collection: string): Rule {
    const name = filesOf(collection) ?? collection;
    let rule = this.rules.get(name);
    if (!rule) {
      const { collections } = this.grant;
      const isNamed = Object.hasOwn(collections, name) && !name.startsWith(OWN_PREFIX);
      const { read, write } = (isNamed && collections[name]) || {};
      const compile = (kind: keyof Rule, filter?: Document) =>
        filter ? new Filter(filter, `the ${kind} filter for '${name}'`, this.onError) : undefined;
      rule = { read: compile('read', read), write: compile('write', write) };
      this.rules.set(name, rule);
    }
    return rule;
  }

  readFilters(collections: readonly string[]): ReadFilters {
    const filters = new Map<string, Filter>();
    for (const name of collections) {
      const { read } = this.to(name);
      if (read) filters.set(name, read);
    }
    return filters;
  }

  /** Equal for accesses that show the same documents of these collections. */
  viewOf(collections: readonly string[]): string {
    return JSON.stringify([this.user, collections.map((name) => [name, this.to(name).read?.digest])]);
  }
}
