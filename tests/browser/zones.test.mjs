// Time zones come from the browser, whose names for them must be narrowed to mongod's.
import assert from 'node:assert/strict';
import { REFUSED_ZONES, ZONE_HOURS } from '../support/zones.mjs';
import { sharedBrowser, test } from './support.mjs';

const { tabs } = await sharedBrowser();

test('a zone is taken, and read, as mongod does', async () => {
  const [tab] = await tabs(1);
  const hoursIn = async ({ db }, zones) => {
    const hours = {};
    for (const timezone of zones) {
      const hour = { $hour: { date: new Date('2021-07-01T12:00Z'), timezone } };
      const row = await db
        .aggregate([{ $documents: [{ hour }] }])
        .next()
        .catch((error) => error);
      hours[timezone] = row.hour ?? row.code;
    }
    return hours;
  };
  const expected = { ...ZONE_HOURS, ...Object.fromEntries(REFUSED_ZONES.map((zone) => [zone, 40485])) };
  assert.deepEqual(await tab.run(hoursIn, Object.keys(expected)), expected);
});
