import fc from 'fast-check';
import { RE2JS } from 're2js';
import { maskProblem } from '../../src/catalog/file/mask-patterns.js';
import { parseJson, stringifyJson } from '../../src/platform/json/json.js';
import { masksOf } from '../../src/rules/masks/masks.js';
import { maskMessage } from '../../src/rules/masks/parts.js';
import { PieceStream } from '../../src/rules/masks/pieces.js';
import { REACH } from '../../src/rules/masks/text-stream.js';
import { maskText, maskValue } from '../../src/rules/masks/values.js';
import { FUZZ } from '../faults/support/arbitrary.js';
import { CARD, CARDS, EMAIL, EMAILS, LABELLED, SECRETS } from './samples.js';

const NAMED = ['card', 'email', 'secret'];
const text = (content) => ({ kind: 'text', text: content });

function finish(work) {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
  }
}

const masked = (content, entries = NAMED) => finish(maskText(masksOf(entries), content));
const maskedJson = (json, entries = NAMED) =>
  stringifyJson(finish(maskValue(masksOf(entries), parseJson(json))));

/** What comes out after each piece, and then at the end. */
function streamed(pieces, entries = NAMED) {
  const stream = new PieceStream(masksOf(entries), REACH.live);
  const outputs = pieces.map((piece) => finish(stream.push([text(piece)])));
  outputs.push(finish(stream.push([], true)));
  return outputs.map((parts) => parts.map((part) => part.text).join(''));
}

describe('the built-in masks', () => {
  test.each([...CARDS, ...EMAILS, ...SECRETS].map((sample, at) => [at, sample]))(
    'mask sample %i and nothing around it',
    (_, sample) => {
      expect(masked(`Use "${sample}", or (${sample}).`)).toBe('Use "[masked]", or ([masked]).');
      expect(masked(`请用${sample}付款`)).toBe('请用[masked]付款');
    },
  );

  test.each(LABELLED)('mask what follows %s', (before, secret, after) => {
    expect(masked(before + secret + after, ['secret'])).toBe(`${before}[masked]${after}`);
  });

  test.each([
    ['4111 1111 1111 1111 12 29', '[masked] 12 29'],
    ['2024 4111 1111 1111 1111', '2024 [masked]'],
    [`${CARD} ${CARD}`, '[masked] [masked]'],
    [`email='${EMAIL}'`, "email='[masked]'"],
    [`${CARD}@example.com`, '[masked]'],
  ])('find the edges in %s', (content, expected) => expect(masked(content)).toBe(expected));

  test.each([
    '4111111111111112',
    '1234567812345670',
    `0.${CARD}`,
    `9${CARD}9999`,
    '1700000000000',
    'icon@2x.png and react@18.2.0 and @someone',
    'task-based-learning-for-the-long-and-winding-road, cost_of_goods_sold_in_the_last_quarter',
    'Bearer tokens-are-described-in-the-manual',
    '0190a3b2-4111-7111-8111-111111111111',
  ])('leave %s alone', (content) => expect(masked(content)).toBe(content));
});

describe('patterns', () => {
  test.each(['a*', '(', '(?=a)', '(a{100}){10}(b{100}){10}'.repeat(3)])(
    '%s is refused',
    (entry) => {
      expect(maskProblem(entry)).toBeDefined();
    },
  );

  test('matches that overlap become one, in any order, and are not masked again', () => {
    expect(masked('abcd!', ['abc', 'bcd'])).toBe('[masked]!');
    expect(masked('abcd!', ['bcd', 'abc'])).toBe('[masked]!');
    expect(masked('[masked] word', ['[a-z]+'])).toBe('[masked] [masked]');
  });

  test('a long text is masked as RE2 would mask it in one search', () => {
    const word = fc.constantFrom('a', 'ab', 'b', ' ', '\n', '12', '<', '>', '😀', 'x'.repeat(900));
    const sources = ['a+b?', '\\b\\d{2,4}\\b', '(?m)^a', '(?m)b$', '^a', 'b$', '<[^<>]{0,999}>'];
    const words = fc.array(word, { minLength: 150, maxLength: 400 });
    const property = fc.property(words, fc.constantFrom(...sources), (chosen, source) => {
      const content = chosen.join('');
      expect(masked(content, [source])).toBe(
        RE2JS.compile(source).matcher(content).replaceAll('[masked]'),
      );
    });
    fc.assert(property, { ...FUZZ, numRuns: FUZZ.numRuns / 5 });
  });

  test('a match longer than a window is masked to its end', () => {
    expect(masked(`key=${'z'.repeat(50_000)} rest`, ['key=\\S+'])).toBe('[masked] rest');
  });
});

describe('JSON', () => {
  test('strings, keys and exact numbers are masked, and no value is lost', () => {
    const json = `{"${EMAIL}":1,"b@example.com":[${CARD},6205500000000000004],"n":12345678901234567890123,"__proto__":"${EMAIL}"}`;
    expect(maskedJson(json)).toBe(
      '{"[masked]":1,"[masked] 2":["[masked]","[masked]"],"n":12345678901234567890123,"__proto__":"[masked]"}',
    );
    expect(maskedJson('[6.205500000000000004e18]')).toBe('["[masked]"]');
  });

  test.each([
    ['{"to": "ada\\u0040example.com"}', '{"to": "[masked]"}'],
    [`{"a":"x\\n${EMAIL}\\t${SECRETS[1]}"}`, '{"a":"x\\n[masked]\\t[masked]"}'],
    [`{\n  "card": ${CARD},\n  "card": 1.50\n}`, '{\n  "card": "[masked]",\n  "card": 1.50\n}'],
    [JSON.stringify({ a: `{"b":${CARD}}` }), JSON.stringify({ a: '{"b":"[masked]"}' })],
    ['data: {"to":"x\\\\nada\\\\u0040example.com"}', 'data: {"to":"x\\\\n[masked]"}'],
  ])('inside the text %s stays JSON', (content, expected) => {
    expect(masked(content)).toBe(expected);
  });

  test('a pattern sees each string of JSON by itself, and a backslash that is no escape', () => {
    expect(masked('{"id":"123"}', ['^\\d+$'])).toBe('{"id":"[masked]"}');
    expect(masked('{"a":"pin=1","b":2}', ['pin=\\S+'])).toBe('{"a":"[masked]","b":2}');
    expect(masked('as CORP\\tom now', ['CORP\\\\\\w+'])).toBe('as [masked] now');
    expect(masked('it\\u2019s', ['\\d{4}'])).toBe('it\\u2019s');
  });
});

describe('a stream', () => {
  const escaped = (sample) =>
    sample.replace(/[@1]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
  const word = fc.oneof(
    fc.constantFrom(...CARDS, ...EMAILS, ...SECRETS, ...LABELLED.map((each) => each.join(''))),
    fc.constantFrom(escaped(CARD), escaped(EMAIL), '123-45-6789', `<${'😀 '.repeat(127)}>`),
    fc.constantFrom(' ', ' ', ', ', '\n', '\\n', '\\', '.', '-', '1', 'A ', '@', '😀', 'word '),
    fc.constant('plain words go on. '.repeat(20)),
  );
  const entries = fc.subarray(
    [...NAMED, '\\b\\d{3}-\\d{2}-\\d{4}\\b', '<[^>]{1,254}>', '(?m)^A|d $'],
    {
      minLength: 1,
    },
  );
  const sizes = fc.array(
    fc.oneof(fc.integer({ min: 1, max: 6 }), fc.integer({ min: 0, max: 400 })),
    {
      minLength: 1,
    },
  );

  test('gives what the whole text gives, however it is cut', () => {
    const words = fc.array(word, { maxLength: 25, size: 'max' });
    const property = fc.property(words, entries, sizes, (chosen, masks, lengths) => {
      const whole = chosen.join('');
      const pieces = [];
      for (let at = 0; at < whole.length;) {
        const length = [...lengths, 3][pieces.length % (lengths.length + 1)];
        pieces.push(whole.slice(at, (at += length)));
      }
      expect(streamed(pieces, masks).join('')).toBe(masked(whole, masks));
    });
    fc.assert(property, FUZZ);
  });

  test('that is JSON stays JSON, however it is cut', () => {
    const json = `{"say":"\\"${CARD}\\\\", "card": ${CARD},\n"all":[1,${CARD},"${CARD}"]}`;
    for (const pieces of [[json], [...json], json.match(/.{1,7}/gs)]) {
      expect(JSON.parse(streamed(pieces).join(''))).toEqual({
        say: '"[masked]\\',
        card: '[masked]',
        all: [1, '[masked]', '[masked]'],
      });
    }
    expect(streamed([...`[a] card: ${CARD}`]).join('')).toBe('[a] card: [masked]');
  });

  test('is held back only by its last word, with the built-in masks', () => {
    expect(streamed(['Pay with ', '4111 1111 ', '1111 1111', ' now, pl', 'ease'])).toEqual([
      'Pay with ',
      '',
      '',
      '[masked] now, ',
      '',
      'please',
    ]);
  });

  test('keeps other parts in their places, and metadata with its piece', () => {
    const stream = new PieceStream(masksOf(NAMED), REACH.live);
    const data = { kind: 'data', data: { by: EMAIL } };
    const parts = [text('to ada@exa'), data, { ...text('mple.com now'), metadata: { n: 2 } }];
    expect(parts.flatMap((part, at) => finish(stream.push([part], at === 2)))).toEqual([
      text('to '),
      text('[masked]'),
      { kind: 'data', data: { by: '[masked]' } },
      { ...text(' now'), metadata: { n: 2 } },
    ]);
  });

  test.each([
    ['card 4111 1111 1111 111', '[masked]'],
    ['card ４１１１\u3000１１１１\u3000１１', '[masked]'],
    ['card games', 'games'],
  ])('that breaks off after "%s" ends with %s', (content, rest) => {
    const stream = new PieceStream(masksOf(NAMED), REACH.live);
    finish(stream.push([text(content)]));
    expect(finish(stream.breakOff())).toEqual([text(rest)]);
  });
});

describe('time', () => {
  test.each(['a', '4111 ', 'a@', 'eyJ', '\\'])(
    'what is searched of repeated %s is linear',
    (unit) => {
      const searched = (repeats) => {
        const steps = [...maskText(masksOf([...NAMED, 'z\\d']), unit.repeat(repeats))];
        return steps.reduce((total, characters) => total + characters);
      };
      expect(searched(400_000) / searched(200_000)).toBeLessThan(2.5);
    },
  );

  test('a pattern whose repeated search is quadratic is stopped, and other work goes on', async () => {
    const message = { messageId: 'm', parts: [text('a'.repeat(2 ** 20))] };
    let turns = 0;
    const timer = setInterval(() => turns++, 1);
    await expect(maskMessage(masksOf(['a*b|a']), message, 'account'))
      .rejects.toMatchObject({ kind: 'invalidParams', detail: expect.stringContaining('too long') })
      .finally(() => clearInterval(timer));
    expect(turns).toBeGreaterThan(1);
  });

  test('short matches cannot make a text many times longer', () => {
    expect(() => masked('1'.repeat(400_000), ['1'])).toThrow();
  });
});
