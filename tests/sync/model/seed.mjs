// One seed: a random world, some random steps, and the checks.
//
// Each seed uses only some of the features and some of the kinds of write, on few documents, so that those meet often.
import { randomFrom } from '../../node/support.mjs';
import { Device, INDEXES } from './device.mjs';
import { COLLECTIONS, DAY_MS, FILES, ITEMS, LATEST_VERSION, NOTES, newDocument, SESSIONS } from './documents.mjs';
import { deviceFrom, SAMPLES } from './samples.mjs';
import { World } from './world.mjs';
import { KINDS } from './writes.mjs';

export const DEVICES = 3;
const STEPS = 45;

const FILE_KINDS = ['upload', 'renameFile', 'deleteFile'];
const CREATING_KINDS = ['insert', 'upsert', 'upsertWhole'];
const DOCUMENT_KINDS = Object.keys(KINDS).filter((kind) => ![...FILE_KINDS, 'merge', 'setExpiry'].includes(kind));
/** Far enough from each other that no document expires by any clock while a seed runs. */
const CLOCK_DAYS = [0, 40, -40];
const EXPIRY_DAYS = [-20, 20, 20, 60];

class Seed {
  constructor(seed, world) {
    this.random = randomFrom(seed);
    this.world = world;
    this.collections = this.some(COLLECTIONS, 1 + this.random(2));
    this.kinds = this.some(DOCUMENT_KINDS, 3 + this.random(8));
    this.ids = 2 + this.random(2);
    /** With 'devices', the devices migrate while the server records no version. */
    this.migrates = this.pick(['nobody', 'nobody', 'all', 'all', 'all', 'devices']);
    if (this.migrates !== 'nobody') this.collections.push(ITEMS);
    this.sample = this.random(6) === 0 ? this.pick(SAMPLES) : undefined;
  }

  pick(choices) {
    return choices[this.random(choices.length)];
  }

  /** Different ones, in a random order. */
  some(choices, count) {
    const rest = [...choices];
    return Array.from({ length: Math.min(count, rest.length) }, () => rest.splice(this.random(rest.length), 1)[0]);
  }

  /** A write but for its kind, which is the first of `candidates` that fits the document that its author sees. */
  choice(author, collection = this.pick(this.collections), n = this.random(this.ids)) {
    const kinds = collection === SESSIONS ? [...this.kinds, 'setExpiry', 'setExpiry', 'upsert'] : this.kinds;
    return {
      collection,
      id: collection === FILES ? `file${n}` : n,
      token: author.newToken(),
      candidates: collection === FILES ? this.some(FILE_KINDS, 3) : [...this.some(kinds, 3), this.pick(CREATING_KINDS)],
      amount: 1 + this.random(5),
      code: this.random(8),
      slot: this.random(5),
      until: new Date(Date.now() + this.pick(EXPIRY_DAYS) * DAY_MS),
    };
  }

  /** The last id is left free, for devices to clash on. */
  firstDocuments() {
    const documentsOf = (name) =>
      Array.from({ length: this.ids - 1 }, (_, n) => newDocument({ ...this.choice(this.world, name, n), code: n }, 0));
    return Object.fromEntries([ITEMS, NOTES, SESSIONS].map((name) => [name, documentsOf(name)]));
  }

  async start(releases) {
    const { world, sample } = this;
    world.log(`${this.collections} with ${this.kinds}`);
    await world.start(sample?.server ?? this.firstDocuments(), this.migrates === 'all' ? 0 : undefined);
    for (const [i, release] of releases.slice(0, 2 + this.random(DEVICES - 1)).entries()) {
      const name = 'abc'[i];
      const options = { storage: this.random(10) === 0 ? 'indexeddb' : 'memory', resolves: this.random(2) === 0 };
      const isOld = i === 0 && sample !== undefined;
      const device = isOld ? await deviceFrom(sample, name, release, options) : new Device(name, release, options);
      device.indexes = this.some(INDEXES, this.random(3));
      if (isOld && this.migrates === 'all') device.version = this.random(LATEST_VERSION + 1);
      const traits = [
        device.storage,
        `version ${device.version}`,
        ...device.indexes.map(({ name }) => `index ${name}`),
      ];
      world.log(`${name} starts${isOld ? ` from the sample '${sample.name}'` : ''}: ${traits.join(', ')}`);
      await world.add(device);
      if (isOld) {
        device.arrivals.seq = sample.judged;
        world.oracle.remember(device.writes);
        world.count(`started from the sample '${sample.name}'`);
      } else if (this.random(8) > 0) {
        await world.pullAll(device);
      }
    }
  }

  /** Each with its weight. A device is offline for as long as no step settles its requests. */
  steps(device) {
    const { world } = this;
    const isLinked = Number(device.link !== undefined);
    const migrates = Number(this.migrates !== 'nobody');
    return [
      [36, () => world.write(device, [this.choice(device)])],
      [8, () => this.repeat(device)],
      [7, () => this.transact(device)],
      [5, () => this.writeDirectly()],
      [6 * isLinked, () => world.pushAll(device).then(() => world.pullAll(device))],
      [4 * isLinked, () => world.pushAll(device)],
      [4 * isLinked, () => world.pullAll(device)],
      [8 * isLinked, () => world.push(device, this.pick(['arrives', 'lost', 'lost', 'unanswered', 'delayed']))],
      [2 * isLinked, () => world.pullPage(device, this.pick(['arrives', 'arrives', 'lost', 'unanswered']))],
      [2, () => world.deliverDelayed()],
      [isLinked ? 2 : 12, () => this.toggleLink(device)],
      [2, () => this.restart(device)],
      [1, () => this.dropIndexes(device)],
      [0.5, () => world.deploy(world.oracle.version)],
      [4 * migrates, () => this.upgrade(device)],
      [2 * Number(world.oracle.version < LATEST_VERSION), () => world.deploy(world.oracle.version + 1)],
      [5 * Number(this.collections.includes(SESSIONS)), () => this.setClock(device)],
      [2 * Number(this.collections.includes(SESSIONS)), () => world.expire()],
    ];
  }

  step() {
    const steps = this.steps(this.pick(this.world.devices));
    return this.pick(steps.flatMap(([weight, step]) => Array(2 * weight).fill(step)))();
  }

  /** The same kind of write several times on one document, as typing makes, so that unsent writes merge. */
  async repeat(device) {
    const first = this.choice(device);
    for (let i = 0; i < 3; i++) await this.world.write(device, [{ ...first, token: device.newToken() }]);
  }

  transact(device) {
    const all = [...new Set(this.collections)].flatMap((name) => Array.from({ length: this.ids }, (_, n) => [name, n]));
    const choices = this.some(all, 2 + this.random(2)).map(([name, n]) => this.choice(device, name, n));
    return this.world.write(device, choices);
  }

  async writeDirectly() {
    const choice = this.choice(this.world);
    if (choice.collection !== FILES) await this.world.writeDirectly(choice);
  }

  toggleLink(device) {
    this.world.log(`${device.name} ${device.link ? 'stops' : 'starts'} its link`);
    return device.link ? device.stopLink() : device.startLink();
  }

  restart(device) {
    device.indexes = this.some(INDEXES, this.random(3));
    this.world.log(`${device.name} restarts, and declares the indexes [${device.indexes.map(({ name }) => name)}]`);
    this.world.count('restart');
    return device.open();
  }

  async dropIndexes(device) {
    this.world.log(`${device.name} drops its indexes`);
    for (const name of [ITEMS, NOTES]) await device.db.collection(name).dropIndexes();
  }

  async upgrade(device) {
    // Where the server records no version, nothing says which shape an unsent write should arrive in.
    const isUndefined = this.migrates === 'devices' && (await device.state()).pending > 0;
    if (device.version === LATEST_VERSION || isUndefined) return;
    device.version = Math.max(device.version + 1, this.world.oracle.version ?? 0);
    this.world.log(`${device.name} upgrades to version ${device.version}`);
    this.world.count(this.migrates === 'all' ? 'upgrade' : 'upgrade, with no version on the server');
    await device.open();
  }

  setClock(device) {
    const days = this.pick(CLOCK_DAYS);
    device.release.clock.offset = days * DAY_MS;
    this.world.log(`${device.name} has a clock that is ${days} days off`);
    if (days !== 0) this.world.count('wrong clock');
  }
}

/** Gives the steps as lines of text, and the `error` if the seed failed. */
export async function runSeed(number, server, releases, count) {
  const world = new World(server, count);
  try {
    const seed = new Seed(number, world);
    await seed.start(releases);
    for (let i = 0; i < STEPS; i++) await seed.step();
    await world.finish();
    return { lines: world.lines };
  } catch (error) {
    return { lines: world.lines, error };
  } finally {
    await world.close();
  }
}
