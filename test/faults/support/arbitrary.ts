import fc from 'fast-check';

/** FUZZ_SEED and FUZZ_RUNS explore further than the suite does by default. */
export const FUZZ = {
  seed: Number(process.env.FUZZ_SEED ?? 7),
  numRuns: Number(process.env.FUZZ_RUNS ?? 300),
};

// Numbers that JSON can hold and JavaScript cannot, marked as strings until `jsonText` writes them.
const LITERALS = [
  '1e999',
  '-1e999',
  '1e-999',
  '-0',
  '12345678901234567890123',
  '0.10000000000000001',
];
const KEYS = ['__proto__', 'constructor', 'toJSON', 'toString', 'then', 'length', '_meta', ''];
const UUID = '01900000-0000-7000-8000-000000000000';

export const oddText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom(...KEYS, ' ', '\0', 'a\0b', '\ud800', '\\', '%', '%_', "'", '\r\n', UUID),
  fc.constantFrom('0', '-1', '1e21', '9'.repeat(20), 'x'.repeat(1100), 'é'.repeat(3000)),
  fc.constantFrom('0000-01-01T00:00:00Z', '1970-01-01', '9999-12-31T23:59:59-23:59', '99999y'),
);

export const oddValue = fc.oneof(
  oddText,
  fc.jsonValue({ maxDepth: 3 }),
  fc.constantFrom(null, true, 0, -1, 1.5, 2 ** 31, 2 ** 53 - 1, 1e300, [], {}, [null], [[]]),
  fc.constantFrom(...LITERALS.map((literal) => `number:${literal}`)),
  fc.constantFrom(55, 63, 70).map((depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth))),
);

export const jsonText = (value) => JSON.stringify(value).replace(/"number:([-\d.e]+)"/g, '$1');

const isContainer = (value) => typeof value === 'object' && value !== null;

function pathsIn(value) {
  const entries = isContainer(value) ? Object.entries(value) : [];
  return [[], ...entries.flatMap(([key, child]) => pathsIn(child).map((path) => [key, ...path]))];
}

function changeAt(value, [key, ...rest], change) {
  if (key === undefined) return change(value);
  const changed = changeAt(value[key], rest, change);
  return Array.isArray(value) ? value.with(Number(key), changed) : { ...value, [key]: changed };
}

const change = fc.oneof(
  { weight: 4, arbitrary: oddValue.map((odd) => () => odd) },
  fc.constant(() => undefined),
  fc
    .tuple(fc.constantFrom(...KEYS), oddValue)
    .map(([key, odd]) => (old) => ({ ...(isContainer(old) && old), [key]: odd })),
);

/** `valid`, with one or two of its values replaced, removed or given another field. */
export function nearly(valid) {
  const mutate = (value, [place, apply]) => {
    const paths = pathsIn(value).slice(1);
    return paths.length === 0 ? value : changeAt(value, paths[place % paths.length], apply);
  };
  const mutations = fc.array(fc.tuple(fc.nat(), change), { minLength: 1, maxLength: 2 });
  return mutations.map((all) => all.reduce(mutate, valid));
}

/** Random bytes, or the JSON of `valid` with some bytes spliced in or its end cut off. */
export function bytesNear(valid) {
  const bytes = Buffer.from(jsonText(valid));
  const place = fc.nat(bytes.length);
  const splice = ([at, noise]) => Buffer.concat([bytes.subarray(0, at), noise, bytes.subarray(at)]);
  return fc.oneof(
    fc.uint8Array({ maxLength: 200 }),
    fc.tuple(place, fc.uint8Array({ minLength: 1, maxLength: 3 })).map(splice),
    place.map((end) => bytes.subarray(0, end)),
  );
}
