import fc from 'fast-check';
import { asListed, asOwn, listedNamesOf } from '../../src/api/mcp/argument-names.js';
import { listingOf } from '../../src/api/mcp/listing.js';
import { compileInputSchema, schemaProblem } from '../../src/catalog/json-schema/input-schema.js';
import { lenientSchema } from '../../src/catalog/json-schema/lenient-schema.js';
import { mapSchema } from '../../src/catalog/json-schema/portable-schema.js';

const ACCEPTED_NAME = /^[A-Za-z0-9_.-]{1,64}$/;
const [string, integer] = [{ type: 'string' }, { type: 'integer' }];

const listing = (schema, isSchemaImported = false) =>
  listingOf({
    id: 'tool',
    service: { protocol: 'mcp' },
    inputSchema: { type: 'object', ...schema },
    isSchemaImported,
  });
const listed = (schema) => listing(schema).tool.inputSchema;

describe('the names of arguments', () => {
  test('stay readable', () => {
    const names = listedNamesOf(['ids[]', 'Sent', 'Sent<', 'Sent>', '$top', 'page[size]', 'année']);
    expect([...names.values()]).toEqual(['ids', 'Sent_lt', 'Sent_gt', 'top', 'page_size', 'annee']);
  });

  test('are accepted, distinct, reversible and independent of order', () => {
    const unit = fc.constantFrom('a', '_', '$', '[]', '名', '__proto__', 'x'.repeat(40));
    const holds = fc.property(fc.uniqueArray(fc.string({ unit, maxLength: 3 })), (own) => {
      const names = listedNamesOf(own);
      const input = Object.fromEntries(own.map((name, at) => [name, at]));
      const sent = asListed(input, names);
      expect(Object.keys(sent).filter((name) => ACCEPTED_NAME.test(name))).toHaveLength(own.length);
      expect(Object.entries(asOwn(sent, names))).toEqual(Object.entries(input));
      expect(listedNamesOf(own.toReversed())).toEqual(names);
    });
    fc.assert(holds, { seed: 1, numRuns: 300 });
  });
});

test('a union at the top becomes one object, and its choice is said in words', () => {
  const branch = (kind, name, schema) => ({
    properties: { kind: { type: 'string', const: kind }, [name]: schema },
    required: ['kind', name],
    additionalProperties: false,
  });
  expect(listed({ oneOf: [branch('a', 'id', integer), branch('b', '$url', string)] })).toEqual({
    type: 'object',
    description: 'Give kind and id, or kind and url.',
    properties: {
      kind: {
        anyOf: [
          { ...string, const: 'a' },
          { ...string, const: 'b' },
        ],
      },
      id: integer,
      url: string,
    },
    required: ['kind'],
  });
});

test('a condition at the top leaves the declared arguments as they are', () => {
  const properties = { mode: string, size: integer };
  const condition = { if: { required: ['mode'] }, then: { properties: { size: { maximum: 9 } } } };
  expect(listed({ properties, allOf: [condition] })).toEqual({ type: 'object', properties });
});

test('a tuple of draft-07 is listed in terms that every draft reads', () => {
  const pair = { type: 'array', items: [string, integer], additionalItems: false };
  const $schema = 'http://json-schema.org/draft-07/schema#';
  expect(listed({ $schema, properties: { pair } }).properties.pair).toEqual({
    type: 'array',
    prefixItems: [string, integer],
    items: { anyOf: [string, integer] },
    maxItems: 2,
  });
});

test('a reference to a renamed argument still leads to its schema', () => {
  const schema = listed({ properties: { 'a[]': integer, b: { $ref: '#/properties/a%5B%5D' } } });
  expect([{ b: 1 }, { b: 1.5 }].map((input) => compileInputSchema(schema)(input))).toEqual([
    true,
    false,
  ]);
});

describe('any schema', () => {
  const name = fc.constantFrom('a', 'b[]', '$a');
  const scalar = fc.constantFrom(1, 'a', '1', null);
  const fields = (value) => fc.dictionary(name, value, { maxKeys: 3, noNullPrototype: true });
  const some = (item) => fc.array(item, { minLength: 1, maxLength: 2 });
  const mix = (keywords) =>
    fc.subarray(Object.keys(keywords), { maxLength: 3 }).chain((keys) =>
      fc.record(Object.fromEntries(keys.map((key) => [key, keywords[key]])), {
        noNullPrototype: true,
      }),
    );
  const simple = {
    type: fc.constantFrom('string', 'integer', 'array', 'object', ['string', 'null']),
    enum: some(scalar),
    format: fc.constant('uuid'),
  };
  const objectKeywords = (property) => ({
    properties: fields(property),
    required: fc.uniqueArray(name, { maxLength: 1 }),
    additionalProperties: fc.constant(false),
    unevaluatedProperties: fc.constant(false),
  });
  const composed = (keywords) => {
    const member = mix(keywords);
    const lists = { allOf: some(member), anyOf: some(member), oneOf: some(member) };
    return mix({ ...keywords, ...lists, not: member, if: member, then: member });
  };
  const leaf = mix({ ...simple, $ref: fc.constantFrom('#/$defs/shared', '#') });
  const property = fc.oneof(
    leaf,
    composed({ ...simple, prefixItems: some(leaf), items: leaf, ...objectKeywords(leaf) }),
  );
  const schemas = fc
    .tuple(composed(objectKeywords(property)), mix(simple))
    .map(([top, shared]) => ({ type: 'object', ...top, $defs: { shared } }));
  const inputs = fc.sample(
    fields(fc.oneof(scalar, fc.array(scalar, { maxLength: 2 }), fields(scalar))),
    { seed: 1, numRuns: 150 },
  );

  function expectClientsToTake(schema) {
    expect(schemaProblem(schema)).toBeUndefined();
    expect(Object.keys(schema).filter((key) => /Of$|^(not|if|enum|\$ref)$/.test(key))).toEqual([]);
    expect(Object.keys(schema.properties).filter((key) => !ACCEPTED_NAME.test(key))).toEqual([]);
    mapSchema(schema, (each) => {
      if (each.$ref) expect(each.type).toBeDefined();
      if (each.type === 'array') expect(each.items).toBeTruthy();
      if (each.enum) expect(new Set(each.enum).size).toBe(each.enum.length);
    });
  }

  test('is listed, and read when imported, in forms that accept all that it accepts', () => {
    let acceptedCount = 0;
    const holds = fc.property(schemas, fc.boolean(), (schema, isImported) => {
      const { tool, names } = listing(schema, isImported);
      expectClientsToTake(tool.inputSchema);
      const forms = [schema, tool.inputSchema, lenientSchema(schema, 'checking')];
      const [original, asShown, lenient] = forms.map(compileInputSchema);
      const accepted = inputs.filter((input) => original(input));
      acceptedCount += accepted.length;
      expect(accepted.filter((input) => !lenient(input))).toEqual([]);
      // A field that the schema does not declare may share its name with a renamed one.
      const unambiguous = accepted.filter(
        (input) => ![...names.values()].some((each) => each in input),
      );
      expect(unambiguous.filter((input) => !asShown(asListed(input, names)))).toEqual([]);
    });
    fc.assert(holds, { seed: 1, numRuns: 300 });
    expect(acceptedCount).toBeGreaterThan(1000);
  });
});
