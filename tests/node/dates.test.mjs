// Dates in text, and the names of time zones. The expected values are those of mongod 8.3.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { REFUSED_ZONES, ZONE_HOURS } from '../support/zones.mjs';
import { freshDb } from './support.mjs';

async function evaluate(db, expression) {
  const [{ value }] = await db.aggregate([{ $documents: [{ value: expression }] }]).toArray();
  return value;
}

/** Each row is a text, perhaps a format, and the date, or null if the text cannot be read. */
async function assertReads(db, rows) {
  for (const [dateString, ...rest] of rows) {
    const [expected, format] = rest.reverse();
    const date = await evaluate(db, { $dateFromString: { dateString, ...(format && { format }), onError: null } });
    assert.deepEqual(date, expected && new Date(expected), `${dateString} ${format ?? ''}`);
  }
}

test('the forms that people and programs write are read', (t) =>
  assertReads(freshDb(t), [
    ['2021-03-05T08.15.30', '2021-03-05T08:15:30Z'],
    ['2021-03-05T08:15:30.123456789+05:30', '2021-03-05T02:45:30.123Z'],
    ['1969-12-31T23:59:59.9995Z', '1970-01-01T00:00:00Z'],
    ['20210305T081530Z', '2021-03-05T08:15:30Z'],
    ['2021-W09-5', '2021-03-05T00:00Z'],
    ['+12021-03-05', '+012021-03-05T00:00Z'],
    ['Fri, 05 Mar 2021 08:15:30 -0800', '2021-03-05T16:15:30Z'],
    ['Fri Mar  5 08:15:30 UTC 2021', '2021-03-05T08:15:30Z'],
    ['Fri Mar 05 2021 08:15:30 GMT+0100', '2021-03-05T07:15:30Z'],
    ['3/5/2021, 8:15:30\u202fPM', '2021-03-05T20:15:30Z'],
    ['05/Mar/2021:08:15:30 +0100', '2021-03-05T07:15:30Z'],
    ['2021:03:05 08:15:30', '2021-03-05T08:15:30Z'],
    ['5th of March 2021', null],
    ['5 III 2021 12 a.m.', '2021-03-05T00:00Z'],
    ['5.3.99', '1999-03-05T00:00Z'],
    ['@1614932130.5', '2021-03-05T08:15:30.500Z'],
    ['2021-02-30', null],
    ['2021-03-05 24:00:00', null],
    ['2021-03-05 08:15 Europe/Paris', null],
    ['', null],
  ]));

test('phrases move a date', (t) =>
  assertReads(freshDb(t), [
    ['2021-01-31 +1 month', '2021-03-03T00:00Z'],
    ['2021-03-05 10:00 2 days 3 hours ago', '2021-03-03T07:00Z'],
    ['2021-03-05 next friday', '2021-03-12T00:00Z'],
    ['2021-03-05 10:00 +1 weekday', '2021-03-08T10:00Z'],
    ['last day of February 2024 noon', '2024-02-29T12:00Z'],
    ['second monday of March 2021', '2021-03-08T00:00Z'],
    ['tomorrow', null],
  ]));

test("mongod's oddities are kept", (t) =>
  assertReads(freshDb(t), [
    ['2021-03-05 08:15 KST', '2021-03-04T23:45Z'],
    ['2021-03-05 08:15 IST', '2021-03-05T06:15Z'],
    ['2021-03-05 10:00 monday', '2021-03-08T00:00Z'],
    ['20210305T0815', '2021-03-05T08:14:50Z'],
    ['2021 1', '%Y %j', '2021-01-02T00:00Z'],
  ]));

test('a format allows the spaces and widths that mongod does', (t) =>
  assertReads(freshDb(t), [
    ['2021-03-05 +0100', '%Y-%m-%d%z', '2021-03-04T23:00Z'],
    ['2021-03-05 (CET)', '%Y-%m-%d %z', '2021-03-04T23:00Z'],
    ['2021-03-05 -12:', '%Y-%m-%d %z', '2021-03-05T12:00Z'],
    ['2021 W 5', '%G W%V', '2021-02-01T00:00Z'],
    ['21-3-5', '%Y-%m-%d', '0021-03-05T00:00Z'],
    ['2021-03-05 8 9', '%Y-%m-%d %H %H', '2021-03-05T09:00Z'],
    ['2021- 03-05', '%Y-%m-%d', null],
    ['2021 03 05 ', '%Y %m %d', null],
    ['@5', '%Y', null],
  ]));

test('long text is read, or found not to be a date', (t) =>
  assertReads(freshDb(t), [
    [`2021-03-05${' +1 day'.repeat(40)}`, '2021-04-14T00:00Z'],
    [`2021-03-05${' '.repeat(90)}10:00 +1 day +1 hour +5 minutes`, '2021-03-06T11:05Z'],
    [`2021-03-05${' '.repeat(1e6)}`, '2021-03-05T00:00Z'],
    ['not a date at all. '.repeat(1e4), null],
  ]));

test('text past a limit is refused, even under onError', async (t) => {
  const db = freshDb(t);
  const read = (dateString) => evaluate(db, { $dateFromString: { dateString, onError: null } });
  for (const text of [`2021-03-05${' .'.repeat(1e6)}`, `5${' '.repeat(200)}March 2021`])
    await assert.rejects(read(text), { code: 15 });
  for (const unit of ['years', 'fortnights', 'msec', 'weekdays'])
    await assert.rejects(
      read(`2021-03-05 ${`+9999999999999 ${unit}`.repeat(95)} +9999999999999 days`),
      /range of dates|too far/,
    );
});

test('a zone has the name that IANA gives it, in the same case', async (t) => {
  const db = freshDb(t);
  const hourIn = (timezone) => evaluate(db, { $hour: { date: new Date('2021-07-01T12:00Z'), timezone } });
  for (const [zone, hour] of Object.entries(ZONE_HOURS)) assert.equal(await hourIn(zone), hour, zone);
  for (const zone of REFUSED_ZONES) await assert.rejects(hourIn(zone), { code: 40485 }, zone);
});

test('every zone that the host lists is taken', async (t) => {
  const zones = Intl.supportedValuesOf('timeZone');
  const years = { $map: { input: zones, in: { $year: { date: new Date('2021-07-01'), timezone: '$$this' } } } };
  assert.deepEqual(await evaluate(freshDb(t), years), Array(zones.length).fill(2021));
});
