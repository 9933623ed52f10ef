import fc from 'fast-check';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readLock, writeLock } from '../../src/catalog/lock/lock-file.js';
import { ExactNumber, stringifyJson } from '../../src/platform/json/json.js';
import { FUZZ } from '../faults/support/arbitrary.js';
import { folder } from './folder.js';

const LOCK = join(folder, 'ostiary.lock.json');
const long = (words) => `${words} `.repeat(20);
const object = (properties) => ({ type: 'object', properties });

/** A service with a tool for each of `schemas`, by name. */
function serviceWith(schemas) {
  const definitions = Object.entries(schemas).map(([name, inputSchema]) => ({ name, inputSchema }));
  return { source: 'digest', include: ['*'], exclude: [], leftOut: [], definitions };
}

function written(service) {
  writeLock(LOCK, new Map([['shop', service]]));
  return readFileSync(LOCK, 'utf8');
}

function shop(street = long('A street.')) {
  const address = object({ street: { type: 'string', description: street } });
  const customer = object({ address, name: { type: 'string' } });
  const order = (number) => [`order${number}`, object({ customer, [`item${number}`]: {} })];
  return { ...Object.fromEntries([1, 2, 3].map(order)), ship: object({ address }) };
}

/** The lines of `text` that `other` lacks. */
const linesOnlyIn = (text, other) => text.split('\n').filter((line) => !other.includes(line));

test('a schema that several tools use is stored once, under its name', () => {
  const text = written(serviceWith(shop()));
  expect(text.split(long('A street.'))).toHaveLength(2);
  expect(Object.keys(JSON.parse(text).services.shop.shared)).toEqual(['address', 'customer']);
  expect(text).toContain('"customer": { "$shared": "customer" }');
});

test('a change to a shared schema is one line of a diff, and a new tool only adds lines', () => {
  const before = written(serviceWith(shop()));
  const changed = written(serviceWith(shop(long('A road.'))));
  expect(linesOnlyIn(changed, before)).toEqual([expect.stringContaining('A road.')]);

  const { customer } = shop().order1.properties;
  const added = written(serviceWith({ greet: object({ customer, words: {} }), ...shop() }));
  expect(linesOnlyIn(before, added)).toEqual([]);
});

test('whatever is written is read back the same, down to the order of its keys', () => {
  const key = fc.constantFrom(
    'a',
    'b',
    '1',
    'properties',
    '$shared',
    '__proto__',
    'toJSON',
    'part',
  );
  const leaf = fc.constantFrom(
    ...['a', long('a'), '{\n  "$shared": "a"\n  }', 0, null, new ExactNumber('1e999')],
    ...[{ $shared: 'a' }, { part: 0 }, { description: long('b') }, { description: long('c') }],
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.array(tie('value'), { maxLength: 2 }),
      fc.array(fc.tuple(key, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
    ),
  }));
  const schemas = fc.array(value.map(object), { maxLength: 6 });
  fc.assert(
    fc.property(schemas, (each) => {
      const service = serviceWith(each);
      service.definitions.forEach((tool, index) => (tool.outputSchema = each.at(-index)));
      written(service);
      expect(stringifyJson(readLock(LOCK).lock.get('shop'))).toBe(stringifyJson(service));
    }),
    FUZZ,
  );
});

test('a lock of the first format is read as it stands', () => {
  const service = serviceWith({ ...shop(), odd: object({ a: { const: { $shared: 'a' } } }) });
  writeFileSync(LOCK, JSON.stringify({ format: 1, services: { shop: service } }));
  expect(readLock(LOCK).lock.get('shop')).toEqual(service);
});

test.each([
  ['is missing', (shared) => delete shared.address],
  ['contains itself', (shared) => (shared.address.items = { $shared: 'customer' })],
])('a shared schema that %s is named', (_name, damage) => {
  const stored = JSON.parse(written(serviceWith(shop())));
  damage(stored.services.shop.shared);
  writeFileSync(LOCK, JSON.stringify(stored));
  expect(() => readLock(LOCK)).toThrow(
    /"(address|customer)" is missing, or contains itself.\nRestore/,
  );
});
