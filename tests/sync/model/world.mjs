// A server, some devices and the oracle, and the things that can happen between them.
import assert from 'node:assert/strict';
import { Arrivals } from './arrivals.mjs';
import {
  checkConflicts,
  checkDevice,
  checkFates,
  checkFiles,
  checkInvariants,
  checkRejected,
  checkRejectedFiles,
  checkServer,
  modelled,
} from './checks.mjs';
import { COLLECTIONS, SESSIONS, tokensOf } from './documents.mjs';
import { Oracle } from './oracle.mjs';
import { describe, fits, perform } from './writes.mjs';

/** More requests than this for one exchange mean that sync is going round in circles. */
const MAX_REQUESTS = 40;

export class World {
  devices = [];
  lines = [];
  /** Copies of pushes, which arrive long after. */
  delayed = [];
  #tokens = 0;
  /** The server's documents, as last checked. */
  #stored;

  /** `count(outcome)` keeps the tally. */
  constructor(server, count) {
    Object.assign(this, { server, count, oracle: new Oracle(count) });
  }

  log = (line) => void this.lines.push(line);

  newToken() {
    return `#server${this.#tokens++}`;
  }

  /** `documents` are the server's, by collection. */
  async start(documents, version) {
    await this.server.reset(documents);
    for (const name of COLLECTIONS)
      for (const doc of documents[name] ?? []) this.oracle.set(name, doc._id, modelled(name, doc));
    await this.deploy(version);
  }

  async add(device) {
    device.arrivals = new Arrivals(device, this.oracle, this.log);
    this.devices.push(device);
    await device.open();
  }

  async close() {
    await Promise.all([this.server.stop(), ...this.devices.map((device) => device.close())]);
  }

  async #check() {
    this.server.noteChange();
    this.#stored = await checkServer(this);
  }

  /** Restarts the handler with the migrations up to `version`. */
  async deploy(version) {
    this.log(`the handler starts ${version === undefined ? 'without migrations' : `at version ${version}`}`);
    await this.server.start(version);
    if (version !== undefined) this.oracle.migrateTo(version);
    await this.#check();
  }

  async expire() {
    this.log('the server deletes what has expired');
    await this.server.db.collection(SESSIONS).deleteMany({ until: { $lte: new Date() } });
    await this.#check();
  }

  async writeDirectly({ candidates, ...choice }) {
    const [before, version] = [this.oracle.get(choice.collection, choice.id), this.oracle.version ?? 0];
    const write = candidates.map((kind) => ({ ...choice, kind, before, version, isDirect: true })).find(fits);
    if (!write || !this.oracle.applyDirect(write)) return;
    this.log(`the driver writes ${describe(write)}`);
    this.count('written by the driver');
    await perform(this.server.db, undefined, write);
    await this.#check();
  }

  async write(device, choices) {
    const writes = await device.write(choices);
    if (writes.length === 0) return;
    if (writes.length > 1) this.count('transaction');
    const numbers = `numbered ${writes[0].first} to ${writes[0].last}`;
    this.log(`${device.name} writes ${writes.map(describe).join(', ')} (${numbers})`);
    await device.settle();
  }

  /** Gives the handler's answer, or undefined if it rightly refused a device of another version. */
  async #send(device, request) {
    const answer = await this.server.answer(request);
    const [own, recorded] = [request.header.schemaVersion, this.oracle.version];
    const isVersioned = request.header.op !== 'chunks' && recorded !== undefined;
    const expected = !isVersioned || own === recorded ? 200 : own < recorded ? 426 : 409;
    const hasApplied = request.header.op === 'push' && answer.header?.seq > device.arrivals.seq;
    // A push that has nothing new to apply may be answered whatever its version.
    const isHarmless = request.header.op === 'push' && answer.status === 200 && !hasApplied;
    assert.ok(
      answer.status === expected || isHarmless,
      `the server answered ${answer.status}, not ${expected}\n${answer.bytes}`,
    );
    if (answer.status !== 200) {
      this.log(`    refused with ${expected}`);
      this.count(expected === 426 ? 'refused: the device is outdated' : 'refused: the server is not migrated yet');
    } else if (hasApplied) {
      device.arrivals.take(request, await this.server.recordOf(request.header.client));
      await this.#check();
    }
    return answer;
  }

  /**
   * Settles a request that the device has made. Gives the header of the answer, if the device got one.
   * @param {'arrives' | 'lost' | 'unanswered' | 'delayed'} fate
   */
  async #deliver(device, request, fate) {
    if (fate !== 'arrives') this.count(`request ${fate}`);
    if (fate === 'delayed') this.delayed.push({ device, request });
    const answer = fate === 'arrives' || fate === 'unanswered' ? await this.#send(device, request) : undefined;
    const header = fate === 'arrives' ? answer.header : undefined;
    if (header && request.header.op === 'push') device.acknowledged = header.seq;
    if (header) for (const token of tokensOf(answer.bytes.toString('latin1'))) device.received.add(token);
    if (fate === 'arrives') request.respond(answer);
    else request.fail();
    if (header && request.header.op === 'pull' && !request.signal.aborted) device.hasPulled = true;
    if (header?.hasMore) await device.awaitPage(request, header);
    await device.settle();
    return header;
  }

  /** Settles the push that the device has made, if any. Says whether its writes were answered. */
  async push(device, fate = 'arrives') {
    // After a failure, the link first asks for the server's counter.
    if (device.network.peek('push')?.writes.length === 0) {
      this.log(`${device.name} asks how far its writes have come`);
      await this.#deliver(device, device.network.take('push'), 'arrives');
    }
    if (!device.network.peek('push')?.writes.length) return false;
    const request = device.network.take('push');
    const { after } = request.header;
    this.log(`${device.name} pushes ${after + 1} to ${after + request.writes.length}: ${fate}`);
    return Boolean(await this.#deliver(device, request, fate));
  }

  async pushAll(device) {
    for (let requests = 0; await this.push(device); requests++)
      assert.ok(requests < MAX_REQUESTS, `sync never ends\n${device.name} keeps pushing`);
  }

  async deliverDelayed() {
    const { device, request } = this.delayed.shift() ?? {};
    if (!device) return;
    this.log(`a delayed push of ${device.name} arrives`);
    await this.#send(device, request);
  }

  /** Settles one pull. Gives the page's header, if the device got it. */
  async pullPage(device, fate = 'arrives') {
    const mark = await this.server.mark();
    const waits = (await device.mark()) !== mark;
    await device.awaitRequest('pull');
    const request = device.network.take('pull');
    request.setWaits(waits);
    this.log(`${device.name} pulls: ${fate}`);
    const header = await this.#deliver(device, request, fate);
    if (header?.begins) this.count('snapshot');
    return header;
  }

  /** Pulls until the device has every change and every file. Says whether the server let it. */
  async pullAll(device) {
    for (let requests = 0; ; requests++) {
      assert.ok(requests < MAX_REQUESTS, `sync never ends\n${device.name} keeps pulling`);
      const header = await this.pullPage(device);
      if (!header) return false;
      if (!header.hasMore && (await device.mark()) === (await this.server.mark())) break;
    }
    const isAwaited = async () => (await device.state()).downloads > 0;
    for (let requests = 0; await isAwaited(); requests++) {
      assert.ok(requests < MAX_REQUESTS, `sync never ends\n${device.name} keeps downloading`);
      await device.awaitRequest('chunks', isAwaited);
      const request = device.network.take('chunks');
      if (request) await this.#deliver(device, request, 'arrives');
    }
    if ((await device.state()).pending === 0) await checkDevice(device, this.#stored);
    return true;
  }

  /** Brings everything to one version and the right time, lets every device sync, and checks the result. */
  async finish() {
    this.log('-- the end: all catch up');
    const version = Math.max(this.oracle.version ?? 0, ...this.devices.map((device) => device.version));
    if (this.oracle.version < version) await this.deploy(version);
    for (const device of this.devices) {
      device.release.clock.offset = 0;
      if (this.oracle.version !== undefined && device.version < version) {
        this.log(`${device.name} upgrades to version ${version}`);
        device.version = version;
        await device.open();
      }
      if (!device.link) await device.startLink();
      await this.#flush(device);
    }
    while (this.delayed.length > 0) await this.deliverDelayed();
    for (const device of this.devices)
      if ((await device.mark()) !== (await this.server.mark())) await this.pullAll(device);

    checkInvariants(this.#stored, this.oracle.version);
    await checkFiles(this, this.#stored);
    for (const device of this.devices) {
      const [rejected, conflicts] = [await device.link.rejected(), await device.link.conflicts()];
      await checkDevice(device, this.#stored);
      checkFates(device);
      checkRejected(device, rejected);
      await checkRejectedFiles(device, rejected);
      checkConflicts(device, conflicts);
      this.count('listed as rejected', rejected.length);
      this.count('listed as a conflict', conflicts.length);
      this.count('merged by resolve', device.resolved.length);
    }
  }

  async #flush(device) {
    for (let rounds = 0; rounds === 0 || (await device.state()).pending > 0; rounds++) {
      assert.ok(rounds < MAX_REQUESTS, `sync never ends\n${device.name} keeps writes pending`);
      await this.pushAll(device);
      await this.pullAll(device);
    }
  }
}
