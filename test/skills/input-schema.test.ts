import fc from 'fast-check';
import { isDeepStrictEqual } from 'node:util';
import { ranQuickly } from '../../src/catalog/json-schema/check-cost.js';
import {
  compileInputSchema,
  patternProblem,
  schemaProblem,
} from '../../src/catalog/json-schema/input-schema.js';
import { parseJson } from '../../src/platform/json/json.js';
import { inputChecker } from '../../src/upstreams/input.js';
import { data, text } from './harness.js';

const check = inputChecker({
  type: 'object',
  required: ['id'],
  additionalProperties: false,
  properties: {
    id: { type: 'integer' },
    day: { type: 'string', format: 'date' },
    tags: { type: 'array', items: { enum: ['feast', 'fast'] } },
  },
});

test('a 64-bit id is an integer, and text may come with the data', () => {
  const parts = [...text('please'), ...data(parseJson('{"id":9223372036854775807}'))];
  expect(() => check(parts)).not.toThrow();
});

test.each([
  [data({}), 'data.id: required'],
  [data({ id: '7' }), 'data.id: must be integer'],
  [data({ id: 7, day: 'soon' }), 'data.day: must match format "date"'],
  [data({ id: 7, tags: ['feast', 'x'] }), /data.tags.1: .*\["feast","fast"\]/],
  [data({ id: 7, admin: true }), 'data.admin: unknown field'],
  [data(parseJson('{"id":7,"__proto__":1}')), 'data.__proto__: unknown field'],
  [text('{"id":7}'), 'expected a data part'],
  [[...data({ id: 7 }), ...data({ id: 'unchecked' })], 'expected one data part'],
])('%j is refused, naming the field', (parts, message) => {
  expect(() => check(parts)).toThrow(message);
});

describe.each([{}, { $schema: 'http://json-schema.org/draft-07/schema#' }])(
  'uniqueItems in %j',
  (draft) => {
    const schema = (uniqueItems) => ({
      ...draft,
      type: 'object',
      properties: { list: { uniqueItems } },
    });

    test('names the items that are the same, whatever the order of their keys', () => {
      const parts = data({
        list: [{ a: 1, b: [{ c: 1, d: 2 }] }, 1, { b: [{ d: 2, c: 1 }], a: 1 }],
      });
      expect(() => inputChecker(schema(true))(parts)).toThrow(
        /data\.list: .*duplicate items \(0 and 2/,
      );
      expect(() => inputChecker(schema(false))(parts)).not.toThrow();
    });

    test('tells apart 64-bit ids that a double would not', () => {
      const check = (list) => () => inputChecker(schema(true))(data(parseJson(`{"list":${list}}`)));
      expect(check('[9007199254740993,9007199254740992]')).not.toThrow();
      expect(check('[9007199254740993,9007199254740993]')).toThrow(/duplicate items/);
    });

    test('agrees with comparing every pair', () => {
      const validate = compileInputSchema(schema(true));
      const scalar = fc.constantFrom(1, '1', null, 'null', '', '1,1', '[]', true);
      const nested = (inner) =>
        fc.oneof(
          inner,
          fc.array(inner, { maxLength: 2 }),
          fc.dictionary(fc.constantFrom('a', 'b', '__proto__'), inner, { noNullPrototype: true }),
        );
      const agrees = fc.property(fc.array(nested(nested(scalar))), (list) => {
        const repeats = list.some((item, at) =>
          list.slice(0, at).some((earlier) => isDeepStrictEqual(earlier, item)),
        );
        expect(validate({ list })).toBe(!repeats);
      });
      fc.assert(agrees, { seed: 1, numRuns: 500 });
    });

    test('reads each item once', () => {
      let reads = 0;
      const counted = (id) =>
        Object.defineProperty({}, 'id', { enumerable: true, get: () => (reads++, id) });
      const list = Array.from({ length: 200 }, (_, id) => counted(id));
      expect([compileInputSchema(schema(true))({ list }), reads]).toEqual([true, 200]);
    });
  },
);

const holding = (value, rest) => ({ type: 'object', properties: { value }, ...rest });

function accepts(schema, json, isImported = false) {
  try {
    inputChecker(schema, isImported)(data(parseJson(`{"value":${json}}`)), 'acme');
    return true;
  } catch (error) {
    if (error.kind !== 'invalidParams') throw error;
    return false;
  }
}

describe('a real schema', () => {
  test.each([
    [{ multipleOf: 0.01 }, ['19.99', '0.07', '0', '-4.35', '1e21'], ['19.995', '1e-9', '1e999']],
    [{ multipleOf: 2 }, ['9007199254740994', '10'], ['9007199254740993', '0.2']],
    [{ pattern: '^\\d{3}\\-\\d{4}$' }, ['"555-1234"'], ['"5551234"']],
    [{ pattern: '^[\\w-.]+\\@[a\\-c\\_]$' }, ['"a-b.c@-"', '"a@_"'], ['"a,b@a"', '"a@b"']],
    [{ pattern: '\\A(?P<n>\\p{L}{,2})\\:{x}\\Z' }, ['"é:{x}"'], ['"abc:{x}"']],
    [{ nullable: true, allOf: [{ type: 'string' }] }, ['null', '"a"'], ['1']],
    [{ nullable: true, type: 'string', enum: ['a'] }, ['null', '"a"'], ['"b"']],
    [{ nullable: false, type: 'string' }, ['"a"'], ['null']],
    [{ id: 'price', minimum: 0, exclusiveMinimum: true }, ['1'], ['0']],
    [{ items: [{ type: 'string' }], additionalItems: false }, ['["a"]'], ['[1]', '["a",1]']],
    [{ properties: { id: { required: true }, nullable: true } }, ['{"id":1}'], ['{}']],
    [{ const: { nullable: true, id: 'a' } }, ['{"nullable":true,"id":"a"}'], ['{}']],
    [{ $id: '#/properties/value', format: 'email' }, ['"a@example.com"'], ['"a"']],
    [{ maximum: parseJson('9223372036854775807'), format: 'money' }, ['1'], ['1e19']],
  ])('%j means what it says', (value, good, bad) => {
    const schema = holding(value, { $async: true });
    expect(schemaProblem(schema) ?? patternProblem(schema)).toBeUndefined();
    expect([...good, ...bad].filter((json) => accepts(schema, json))).toEqual(good);
  });

  test.each(['draft-06/schema#', 'draft-07/schema', 'draft/2019-09/schema'])(
    'may be in %s',
    (draft) => {
      const $schema = `https://json-schema.org/${draft}`;
      const schema = holding({ items: [{ type: 'string' }] }, { $schema });
      expect(schemaProblem(schema)).toBeUndefined();
      expect([accepts(schema, '["a",1]'), accepts(schema, '[1]')]).toEqual([true, false]);
    },
  );

  test("has $ids that mean nothing to another skill's", () => {
    const [$id, $ref] = ['https://example.com/input', 'https://example.com/part'];
    const of = (type) => holding({ $ref }, { $id, $defs: { part: { $id: $ref, type } } });
    expect([accepts(of('string'), '"a"'), accepts(of('number'), '"a"')]).toEqual([true, false]);
    expect(schemaProblem(holding({ $ref }))).toMatch(/can't resolve reference/);
  });

  test.each([
    [holding({ type: 'text' }), /^properties.value.type: .*string/],
    [holding({ $ref: '#/$defs/missing' }), /can't resolve reference #\/\$defs\/missing/],
    [holding({ enum: [] }), /enum/],
    [holding({ pattern: '(' }), /^properties.value: the pattern \( is not/],
    [holding({ pattern: '^[[:alpha:]]+$' }), /is not a JavaScript regular expression/],
    [holding({}, { $schema: 'http://json-schema.org/draft-04/schema#' }), /draft-04.*not supp/],
  ])('%j is found to be broken', (schema, problem) => {
    expect(schemaProblem(schema) ?? patternProblem(schema)).toMatch(problem);
  });
});

const closed = (properties, rest?) => ({
  type: 'object',
  properties,
  additionalProperties: false,
  ...rest,
});
const [string, integer] = [{ type: 'string' }, { type: 'integer' }];

describe('an imported schema', () => {
  const $defs = { named: closed({ a: string }), uuid: { type: 'string', format: 'uuid' } };

  test.each([
    [{ type: 'string', format: 'time' }, ['"09:00:00"'], ['9']],
    [{ type: 'string', format: 'int-or-string' }, ['8080'], ['true']],
    [{ type: 'string', enum: [256] }, ['256', '"256"'], ['"1"']],
    [{ type: 'integer', examples: ['321'] }, ['"321"'], ['true', '1.5']],
    [{ type: 'string', examples: [91521] }, ['91521'], ['true']],
    [{ type: 'array', examples: ['a,b'] }, ['"a,b"'], ['1']],
    [{ type: 'array', examples: ['["a"]', 1] }, ['1'], ['"a"']],
    [{ type: 'string', format: 'int64' }, ['5'], ['1.5']],
    [{ type: 'integer', enum: ['1'] }, ['1', '"1"'], ['2']],
    [{ type: 'boolean', const: 'true' }, ['true'], ['false']],
    [{ type: 'array', items: string, enum: ['a'] }, ['["a"]'], ['"a"']],
    [{ type: ['string', 'null'], enum: ['a'] }, ['null'], ['"b"']],
    [{ type: 'string', pattern: '/^[a-z]+$/i' }, ['"Ab"'], ['1']],
    [{ oneOf: [{ type: 'number' }, integer] }, ['1'], ['"a"']],
    [
      { allOf: [{ $ref: '#/$defs/named' }, closed({ b: integer })] },
      ['{"a":"a","b":1}'],
      ['{"c":1}', '{"b":"b"}'],
    ],
    [
      closed({ a: string }, { anyOf: [closed({ b: integer }), closed({ c: integer })] }),
      ['{"a":"a","b":1}'],
      ['{"b":1,"c":1}'],
    ],
    [closed({}, { required: ['a.b'] }), ['{"a.b":1}'], ['{"a.b":1,"a_b":1}']],
  ])('%j takes %j, which one written by hand refuses', (value, good, bad) => {
    const schema = holding(value, { $defs });
    expect([...good, ...bad].filter((json) => accepts(schema, json, true))).toEqual(good);
    expect(good.filter((json) => accepts(schema, json))).toEqual([]);
  });

  test.each([{ format: 'uuid' }, { $ref: '#/$defs/uuid' }])('is no stricter for not: %j', (not) => {
    expect(accepts(holding({ not }, { $defs }), '"a"', true)).toBe(true);
  });

  test('may have a subtype that extends the union which lists it', () => {
    const pet = { $ref: '#/$defs/pet' };
    const cat = { allOf: [pet, { properties: { lives: integer } }] };
    const schema = holding(pet, { $defs: { pet: { required: ['name'], oneOf: [cat] } } });
    const inputs = ['{"name":"a","lives":9}', '{"lives":9}', '{"name":"a","lives":"x"}'];
    expect(inputs.map((json) => accepts(schema, json, true))).toEqual([true, false, false]);
  });
});

describe('an error in a union', () => {
  const kind = (name, properties) =>
    closed({ ...properties, kind: { const: name } }, { required: Object.keys(properties) });
  const item = { $ref: '#/$defs/item' };
  const $defs = {
    item: {
      oneOf: [
        kind('group', { items: { type: 'array', items: item } }),
        kind('text', { size: string }),
        { $ref: '#/$defs/image' },
      ],
    },
    image: kind('image', { size: integer, url: string }),
  };
  const check = inputChecker(
    holding({ anyOf: [string, { type: 'array', items: item }] }, { $defs }),
  );

  test.each([
    [7, 'value: must be string or array'],
    [[{ kind: 'image', size: 1 }], 'value.0.url: required'],
    [[{ kind: 'image', size: 'big', url: 'a' }], 'value.0.size: must be integer'],
    [[{ kind: 'text', size: 'big', url: 'a' }], 'value.0.url: unknown field'],
    [[{ size: 1, url: 2 }], 'value.0.url: must be string'],
    [[{ kind: 'film', size: 1, url: 'a' }], 'value.0.kind: must be equal to one of'],
    [
      [{ kind: 'group', items: [{ kind: 'text', size: 1 }] }],
      'value.0.items.0.size: must be string',
    ],
  ])('of %j names the field of the branch that was meant', (value, message) => {
    expect(() => check(data({ value }), message)).toThrow(message);
  });
});

describe('the time limit', () => {
  const tree = { $defs: { tree: { items: { $ref: '#/$defs/tree' } } } };
  const twice = { items: { $ref: '#/$defs/fork' }, contains: { $ref: '#/$defs/fork' } };
  const fork = { $defs: { fork: { type: 'array', anyOf: [twice, { ...twice, minItems: 1 }] } } };

  test.each([
    [holding({ pattern: '^[a-z][\\w-]{2,63}$' }), 'a-name', true],
    [holding({ $ref: '#/$defs/tree' }, tree), [[[], []]], true],
    [holding({ format: 'uri' }), undefined, true],
    [holding({ format: 'uri' }), 'https://example.com', false],
    [holding({ pattern: '^(a+)+$' }), 'a', false],
    [holding({ pattern: 'a*a*b' }), 'a'.repeat(200), false],
  ])('for %j and %j is spared: %j', (schema, value, isSpared) => {
    const validate = compileInputSchema(schema);
    expect(ranQuickly(() => validate({ value }), 100)).toBe(isSpared);
  });

  test.each([
    ['a pattern', holding({ pattern: '^(a+)+$' }), `"${'a'.repeat(50)}!"`],
    ['references', holding({ $ref: '#/$defs/fork' }, fork), `${'['.repeat(50)}1${']'.repeat(50)}`],
  ])('stops the check of %s that would never end', (account, schema, json) => {
    const parts = data({ value: JSON.parse(json) });
    expect(() => inputChecker(schema)(parts, account)).toThrow('takes over 250 ms');
  });

  test.each([240, 400])('does not blame the input for a stall of %i ms', (stallMs) => {
    // Jest's own threads would count as work.
    jest.spyOn(process, 'cpuUsage').mockReturnValue({ user: 0, system: 0 });
    const stall = jest.fn().mockImplementationOnce(() => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, stallMs);
    });
    // Only the timed check gets past the format, and reads this.
    const input = Object.defineProperty({ to: 'a@example.com' }, 'later', { get: stall });
    const properties = { to: { format: 'email' }, later: { type: 'string' } };
    const check = () => inputChecker({ type: 'object', properties })(data(input), `${stallMs}`);
    expect(check).not.toThrow();
    expect(stall).toHaveBeenCalled();
    expect(check).not.toThrow();
  });
});
