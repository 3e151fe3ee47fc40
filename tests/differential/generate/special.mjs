// Documents, indexes and queries for text search and for places.
import { Double } from 'bson';
import { between, chance, fraction, maybe, oneOf, pick, some, words } from './random.mjs';

const WORDS =
  words(`the a of not run runs running Runner ran coffee Coffee café CAFÉ cafe shop shops shopping cake cakes baked
  baking it's dog's dogs DOG fly flies flying happy happiness generous generously naïve naive über Straße сыр Сыр 灭火器 e-mail
  x_y 42 3.14 news skies agreed`);

const phrase = (most) => some(1, most, () => pick(WORDS)).join(pick([' ', ' ', ' ', ', ', '. ', '-', '\n']));

export const text = {
  fields: () => ({
    title: phrase(3),
    shelf: pick([[1], [1], [1, 2], [1, 2], { 0: 1 }, [2, 1]]),
    ...maybe(0.8, () => ({
      body: oneOf(
        () => phrase(10),
        () => some(0, 3, () => phrase(3)),
        () => between(0, 9),
      ),
    })),
    ...maybe(0.5, () => ({ notes: some(0, 2, () => ({ text: phrase(3) })) })),
    ...maybe(0.1, () => ({ language: pick(['none', 'english']) })),
  }),
  index: () => ({
    name: 'special',
    key: pick([
      { title: 'text' },
      { title: 'text', body: 'text' },
      { body: 'text', 'notes.text': 'text' },
      { '$**': 'text' },
      { 'shelf.0': 1, title: 'text' },
    ]),
    ...maybe(0.4, () => ({ weights: { title: between(2, 10) } })),
    ...maybe(0.2, () => ({ default_language: 'none' })),
  }),
  read(documents, also) {
    const quoted = () => `"${chance(0.6) ? pick(documents).title : phrase(2)}"`;
    const piece = () => (chance(0.15) ? '-' : '') + (chance(0.15) ? quoted() : pick(WORDS));
    const $text = {
      $search: some(1, 4, piece).join(' '),
      ...maybe(0.15, () => ({ $caseSensitive: true })),
      ...maybe(0.15, () => ({ $diacriticSensitive: true })),
      ...maybe(0.1, () => ({ $language: pick(['none', 'en']) })),
    };
    const branch = { $text, 'shelf.0': 1, ...also };
    const filter = chance(0.2) ? { $or: [branch, { _id: { $lt: between(0, 4) } }] } : branch;
    const projection = { score: { $meta: 'textScore' } };
    const matched = { $match: filter };
    const union = chance(0.2) ? [{ $unionWith: { coll: 'c', pipeline: [matched] } }] : [];
    return chance(0.5) ? { filter, projection } : { pipeline: [matched, ...union, { $project: projection }] };
  },
};

/** Around a town, the date line and a pole. No two places are the same, and none lies on a border. */
const CENTRES = [
  [2, 48],
  [179, -10],
  [30, 84],
];
const wrap = (longitude) => ((longitude + 540) % 360) - 180;
const near = ([x, y], reach) => [wrap(x + (fraction() - 0.5) * reach), y + (fraction() - 0.5) * reach];
const position = () => near(pick(CENTRES), 6);
const point = () => ({ type: 'Point', coordinates: position() });

function ring([x, y], radius) {
  const sides = between(4, 6);
  const corner = (i) => [
    wrap(x + radius * Math.cos((2 * Math.PI * i) / sides)),
    y + radius * Math.sin((2 * Math.PI * i) / sides),
  ];
  return [...some(sides, sides, corner), corner(0)];
}

function polygon(most) {
  const [centre, radius] = [position(), 0.2 + fraction() * most];
  return { type: 'Polygon', coordinates: [ring(centre, radius), ...(chance(0.2) ? [ring(centre, radius / 3)] : [])] };
}

function line() {
  const start = position();
  return { type: 'LineString', coordinates: [start, ...some(1, 2, () => near(start, 3))] };
}

export const geo = {
  fields: () => maybe(0.95, () => ({ at: oneOf(point, point, point, position, line, () => polygon(1)) })),
  index: () => ({ name: 'special', key: pick([{ at: '2dsphere' }, { at: '2dsphere', i: 1 }]) }),
  read(_, also) {
    // Polygons around the centre tie at a distance of zero.
    const ordered = chance(0.7);
    const limits = ($) => ({
      ...maybe(0.6, () => ({ [`${$}maxDistance`]: between(2e5, 9e5) })),
      ...(ordered && { [`${$}minDistance`]: pick([1, between(1, 2e5)]) }),
    });
    const where = (at) => ({ filter: { at, ...also }, projection: { _id: 1 } });
    const [x, y] = position();
    return oneOf(
      () => where({ $geoWithin: { $geometry: polygon(2.5) } }),
      () => where({ $geoIntersects: { $geometry: oneOf(line, () => polygon(2.5)) } }),
      () => where({ $geoWithin: { $centerSphere: [position(), fraction() / 10] } }),
      () =>
        where({
          $geoWithin: pick([
            {
              $box: [
                [x - 3, y - 3],
                [x + 3, y + 3],
              ],
            },
            { $center: [[x, y], new Double(4)] },
            { $polygon: ring([x, y], 3).slice(1) },
          ]),
        }),
      () => ({
        ...where({ [pick(['$near', '$nearSphere', '$geoNear'])]: { $geometry: point(), ...limits('$') } }),
        projection: { d: { $meta: 'geoNearDistance' } },
        ordered,
      }),
      () => {
        const $geoNear = {
          near: point(),
          distanceField: 'd',
          query: also,
          ...limits(''),
          ...maybe(0.3, () => ({ distanceMultiplier: 0.001, includeLocs: 'found' })),
        };
        return { pipeline: [{ $geoNear }, { $project: { d: 1, found: 1 } }], ordered };
      },
    );
  },
};
