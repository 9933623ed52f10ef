import fc from 'fast-check';
import { retryKey } from '../../src/calls/retry-key.js';
import { fromStored, toStored } from '../../src/platform/database/stored-text.js';
import { canonicalJson, Unordered } from '../../src/platform/json/canonical.js';
import { jsonPieces } from '../../src/platform/json/json-pieces.js';
import { ExactNumber, parseJson, stringifyJson, weigh } from '../../src/platform/json/json.js';
import { JsonTooDeepError, LONG_TEXT, topLevelOf } from '../../src/platform/json/scan.js';
import { isSurelyShortest } from '../../src/platform/json/shortest-decimal.js';

const seeded = { seed: 20270101, numRuns: 500 };
const codeUnit = fc.constantFrom('\0', '\ud800', '\udc00', '\uffff', '"', '\\', '0', 'd', '[', 'é');
const oddText = fc.string({ unit: codeUnit });

describe('JSON', () => {
  test('any value comes back as it was', () => {
    const property = fc.property(fc.jsonValue({ stringUnit: codeUnit }), (value) => {
      const text = JSON.stringify(value);
      expect(stringifyJson(parseJson(text))).toBe(text);
    });
    fc.assert(property, seeded);
  });

  test('long numbers keep every digit, whatever the strings around them', () => {
    const long = fc.stringMatching(/^-?[1-9]\d{18,30}(\.\d{0,9}[1-9])?(e-?[1-9]\d{0,3})?$/);
    const property = fc.property(oddText, long, (key, number) => {
      const text = `[${JSON.stringify(key)},{"n":${number}},"${number}"]`;
      expect(stringifyJson(parseJson(text))).toBe(text);
    });
    fc.assert(property, seeded);
  });

  test('arithmetic passes most long decimals, and none that JavaScript would write otherwise', () => {
    const doubles = Array.from(
      { length: 5000 },
      (_, n) => Math.abs(Math.sin(n)) * 10 ** ((n % 24) - 7),
    );
    for (let power = -22; power < 54; power++) doubles.push(2 ** power);
    const passes = (text) => isSurelyShortest(Buffer.from(text), 0, text.length);
    const neighbours = doubles
      .flatMap((double) => [15, 16, 17, 18].map((digits) => double.toPrecision(digits)))
      .filter((text) => !text.includes('e'))
      .flatMap((text) => [...'0123456789'].map((digit) => text.slice(0, -1) + digit));
    expect(neighbours.filter((text) => passes(text) && String(Number(text)) !== text)).toEqual([]);
    const written = doubles.filter((double) => double > 1e-6 && double < 1e12).map(String);
    expect(written.filter(passes).length).toBeGreaterThan(0.98 * written.length);
  });

  test('half of a surrogate pair survives beside an exact number', () => {
    expect(parseJson('["\ud800",9007199254740993]')[0]).toBe('\ud800');
  });

  test('a number that a double would turn to zero or infinity is kept', () => {
    expect(stringifyJson(parseJson('[1e999,1e-999]'))).toBe('[1e999,1e-999]');
  });

  test('the top level of a text is its own fields, with what they hold emptied', () => {
    const property = fc.property(
      fc.dictionary(oddText, fc.jsonValue({ stringUnit: codeUnit })),
      (value) => {
        const text = JSON.stringify(value);
        const emptied = Object.entries(JSON.parse(text)).map(([key, field]) => {
          const isNested = typeof field === 'object' && field !== null;
          return [key, isNested ? (Array.isArray(field) ? [] : {}) : field];
        });
        const top = topLevelOf(Buffer.from(text), 10_000).toString();
        expect(top).toBe(JSON.stringify(Object.fromEntries(emptied)));
        expect(topLevelOf(Buffer.from(text), Buffer.byteLength(top) - 1)).toBeUndefined();
      },
    );
    fc.assert(property, seeded);
  });

  test('a __proto__ key is data', () => {
    const text = '{"__proto__":{"n":12345678901234567890}}';
    expect(stringifyJson(parseJson(text))).toBe(text);
  });

  test('a long number is no more a key than a short one', () => {
    expect(() => parseJson('{12345678901234567890:1}')).toThrow(/JSON/);
  });

  test('nesting is limited to 64, brackets in strings aside', () => {
    const nested = (depth) => `${'['.repeat(depth)}"[[["${']'.repeat(depth)}`;
    expect(() => parseJson(nested(64))).not.toThrow();
    expect(() => parseJson(nested(65))).toThrow(JsonTooDeepError);
  });
});

describe('large JSON', () => {
  const escapes = fc.constantFrom('a', 'é', '\\n', '\\"', '\\\\', '\\u00e9', '\\/', '\\ud800', '[');
  const long = fc.string({ unit: escapes }).map((end) => `"${'x'.repeat(LONG_TEXT)}${end}"`);
  const oddRow = fc.oneof(
    fc.constantFrom(
      '{"n": 1}',
      '{"n":1,"n":2}',
      '{"b":1,"7":2}',
      '"\\u00e9"',
      '[\n]',
      '{"a:":":"}',
    ),
    fc.constantFrom('1.50', '-0', '0', '10', '1e3', '1e-7', '0.0000001', '-0.0000001', '0.000001'),
    fc.constantFrom('9007199254740993', '0.10000000000000000001', '0.1000000000000000000', '1E400'),
    fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  );
  const rows = oddRow.map((row) => `[${'{"n":1.5},'.repeat(2000)}${row}]`);
  const leaf = fc.oneof(long, rows, fc.constantFrom('1', '"a"', '9007199254740993', 'null'));
  const key = fc.oneof(long, fc.constantFrom('"a"', '"7"', '"__proto__"'));
  const { json } = fc.letrec((tie) => {
    const few = (item) => fc.array(item, { maxLength: 3 });
    const space = fc.constantFrom('', ' \n');
    const list = fc
      .tuple(few(tie('json')), space)
      .map(([items, gap]) => `[${items.join(`,${gap}`)}]`);
    const field = fc
      .tuple(key, space, tie('json'))
      .map(([name, gap, value]) => `${name}${gap}:${value}`);
    const map = few(field).map((fields) => `{${fields.join()}}`);
    return { json: fc.oneof({ maxDepth: 3 }, leaf, list, map) };
  });

  const buffersOf = (value, known) => jsonPieces(value, known, weigh(value)).buffers;

  test('is the same whether or not encodings are reused', () => {
    const property = fc.property(json, (text) => {
      const known = new Map();
      const value = parseJson(Buffer.from(text), undefined, known);
      const expected = stringifyJson([parseJson(text), parseJson(text)]);
      const written = () => Buffer.concat(buffersOf([value, value], known)).toString();
      expect(
        [written(), written(), stringifyJson([value, value])].map((one) => one === expected),
      ).toEqual([true, true, true]);
    });
    fc.assert(property, { ...seeded, numRuns: 300 });
  });

  test('keeps the bytes of compact rows, exact numbers included', () => {
    const sent = `[${'{"id":9007199254740993,"city":"東京"},'.repeat(1000)}10]`;
    const known = new Map();
    const { rows } = parseJson(`{ "id": 9007199254740995, "rows": ${sent} }`, undefined, known);
    expect(known.get(rows).toString()).toBe(sent);
    expect(stringifyJson(rows)).toBe(sent);
  });

  test.each(['{ROWS:1}', '[ROWS', '[ROWSROWS]', 'ROWS]', '{"a"ROWS}'])('refuses %s', (shape) => {
    const text = shape.replaceAll('ROWS', `[${'1,'.repeat(LONG_TEXT)}1]`);
    expect(() => parseJson(text, undefined, new Map())).toThrow(/JSON/);
  });

  test('keeps no more of the source in memory than the large value needs', () => {
    const text = 'x'.repeat(2 * LONG_TEXT);
    const known = new Map();
    parseJson(Buffer.from(`["${text}"${' '.repeat(10 * LONG_TEXT)}]`), undefined, known);
    expect(known.get(text).buffer.byteLength).toBe(text.length + 2);
  });

  test('has each large value encoded once', () => {
    const [text, rows] = ['x'.repeat(LONG_TEXT + 1), Array(5000).fill(1)];
    const known = new Map();
    const first = buffersOf({ text, rows }, known);
    const second = buffersOf([{ rows }, text], known);
    expect(second[1]).toBe(first[3]);
    expect(second[3]).toBe(first[1]);
  });

  test.each(['\n"', '\\x"', ''])('is refused if a long string ends in %j', (end) => {
    const text = `["${'x'.repeat(LONG_TEXT + 1)}${end}]`;
    expect(() => parseJson(text, undefined, new Map())).toThrow(/JSON/);
  });
});

test('stored text is valid for PostgreSQL, and comes back as it was', () => {
  const property = fc.property(oddText, (text) => {
    const stored = toStored(text);
    expect(stored.isWellFormed() && !stored.includes('\0')).toBe(true);
    expect(fromStored(stored)).toBe(text);
  });
  fc.assert(property, seeded);
});

describe('retry keys', () => {
  const keyOf = (json) => {
    const message = { messageId: 'm', parts: [{ kind: 'data', data: parseJson(json) }] };
    return retryKey({ account: 'a', subject: 's' }, 'skill', { message });
  };

  test('ignore the order of keys', () => {
    expect(keyOf('{"a":1,"b":{"c":2,"d":3}}')).toBe(keyOf('{"b":{"d":3,"c":2},"a":1}'));
  });

  test('hash the form that earlier releases stored', () => {
    const tagged = (value) => {
      if (Array.isArray(value)) return ['list', ...value.map(tagged)];
      if (value instanceof ExactNumber) return ['number', value.literal];
      if (typeof value !== 'object' || value === null) return value;
      const keys = Object.keys(value).sort();
      return ['map', ...keys.map((key) => [key, tagged(value[key])])];
    };
    const property = fc.property(fc.jsonValue({ stringUnit: codeUnit }), oddText, (value, text) => {
      const content = [value, 'é'.repeat(LONG_TEXT), value, new ExactNumber('1e999')];
      const chunks = canonicalJson([[text, undefined, []], new Unordered(content)]);
      expect(chunks.join('')).toBe(JSON.stringify([[text, undefined, []], tagged(content)]));
    });
    fc.assert(property, seeded);
  });

  test('differ for every other change', () => {
    const values = ['1', '"1"', '[1]', '{}', '[]', '["map"]', 'null', '"\\ud800"', '"\\ud801"'];
    values.push('9007199254740993', '9007199254740992', '["number","9007199254740993"]');
    expect(new Set(values.map((value) => keyOf(`{"v":${value}}`))).size).toBe(values.length);
  });
});
