// Finds the app's writes behind those that a push carried, and hands them to the oracle with the server's verdicts.
import assert from 'node:assert/strict';
import { CHUNKS, FILES } from './documents.mjs';
import { describe, KINDS } from './writes.mjs';

/** Fields of a sent write that are worth a line in the log. */
const MARKS = ['adopt', 'base', 'converted', 'orphan', 'shape'];

const isFor = (sent) => (write) => write.collection === sent.c && write.id === sent.id;

export class Arrivals {
  /** The number of the last write that the server has judged. */
  seq = 0;
  /** Writes that arrived as a `skip`, and wait for the later one that they were merged into. */
  #merged = [];

  constructor(device, oracle, log) {
    Object.assign(this, { device, oracle, log });
  }

  /** `record` is the server's record of this device, read just after it answered `request`. */
  take(request, record) {
    const arrived = request.writes
      .map((sent, i) => ({ ...sent, seq: request.header.after + 1 + i }))
      .filter(({ seq }) => seq > this.seq && seq <= record.seq);
    assert.equal(this.seq + arrived.length, record.seq, 'the server counted writes that it was not sent');
    this.seq = record.seq;
    while (arrived.length > 0) {
      const sent = arrived.splice(0, arrived[0].span ?? 1);
      const rejection = record.outcomes.find(({ first, last }) => first <= sent[0].seq && sent[0].seq <= last)?.reason;
      const unit = sent.map((one) => this.#writesOf(one)).filter((writes) => writes.length > 0);
      if (unit.length === 0) {
        if (rejection) this.#noteLostChunk(sent[0]);
        continue;
      }
      const verdict = rejection ? `rejected, ${rejection.code} ${rejection.message}` : 'accepted';
      const names = unit.map((writes) => writes.map(describe).join(' + ')).join(', ');
      const marks = MARKS.filter((name) => sent.some((one) => name in one));
      this.log(`    ${names}${marks.length > 0 ? ` (${marks.join(', ')})` : ''}: ${verdict}`);
      this.oracle.judge(unit, rejection);
    }
  }

  #writesOf(sent) {
    // A file's chunks are checked through its contents.
    if (sent.c === CHUNKS) return [];
    const write = this.#appWrite(sent);
    if (sent.skip) {
      this.#skip(sent, write);
      return [];
    }
    const merged = this.#merged.filter(isFor(sent));
    this.#merged = this.#merged.filter((other) => !merged.includes(other));
    return [...merged, write];
  }

  /** A document that was made and deleted again before the server heard of it leaves nothing to send. */
  #skip(sent, write) {
    this.#merged.push(write);
    const run = this.#merged.filter(isFor(sent));
    const isCancelled = !run[0].before && KINDS[write.kind].deletes;
    this.oracle.count(isCancelled ? 'cancelled by a delete' : 'merged into a later write');
    if (!isCancelled) return;
    this.log(`    ${run.map(describe).join(' + ')}: nothing to do`);
    for (const cancelled of run) cancelled.fate = 'cancelled';
    this.#merged = this.#merged.filter((other) => !run.includes(other));
  }

  /** A chunk is refused while another file has the id. Its own file may arrive when that one has gone. */
  #noteLostChunk({ seq, insert }) {
    if (!insert || !this.oracle.get(FILES, insert.files_id)) return;
    this.#appWrite({ seq, c: FILES, id: insert.files_id }).lostChunks = true;
  }

  #appWrite(sent) {
    const write = this.device.writes
      .filter(isFor(sent))
      .find(({ first, last }) => first <= sent.seq && sent.seq <= last);
    assert.ok(write, `a write was sent that the app never made\n${JSON.stringify(sent)}`);
    return write;
  }
}
