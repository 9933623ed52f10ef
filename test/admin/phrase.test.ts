import fc from 'fast-check';
import { TaskReader } from '../../src/admin/tasks/task-reader.js';
import { searchFor } from '../../src/admin/tasks/task-search.js';
import { fold, Phrase } from '../../src/contract/tasks/phrase.js';
import { toStored } from '../../src/platform/database/stored-text.js';
import { newTaskId } from '../../src/tasks/task-id.js';
import { serializeTurns } from '../../src/tasks/task.js';
import { describeEachDatabase } from '../support/databases.js';

// The characters of a group read the same. Each other one reads only as itself.
const ALIKE = [
  ['e', 'E', 'é', 'É', 'e\u0301', 'ễ', 'e\u00ad', '\u200be'],
  ['s', 'S', 'ſ', 'š'],
  ['ss', 'ß', 'ẞ', 'SS'],
  ['f', 'F'],
  ['i', 'I', 'ı', 'İ'],
  ['fi', 'ﬁ'],
  ['n', 'N', 'ñ'],
  ['o', 'Ø', 'ó'],
  ['σ', 'ς', 'Σ'],
  ['я', 'Я'],
  ['한', '\u1112\u1161\u11ab'],
  ['が', 'か\u3099'],
  ['\u0915\u093c\u094d', '\u0915\u094d\u093c', '\u0958\u094d'],
  ['𐐨', '𐐀'],
  [' ', '\n', '\r\n', '\t', '\u00a0', '\u2003', '\u3000', '  ', '\v', '\u2028', ' \u200b '],
  ["'", '’', '‘'],
  ['"', '“', '”'],
  ...[...'\\/%_[]^-.*(bu1하か😀\0\b\x01\uffff\ud800'].map((character) => [character]),
];
const READING = new Map(ALIKE.flatMap((group) => group.map((written) => [written, group[0]])));

/** A text is a list of the characters above, so the model reads it by looking each one up. */
const readingOf = (characters) =>
  characters
    .map((written) => READING.get(written))
    .join('')
    .replace(/ +/g, ' ');

const IS_ASCII = /^[^\u0080-\uffff]*$/;
const textOf = (characters) => fc.array(fc.constantFrom(...characters), { maxLength: 9 });
const everyCharacter = [...READING.keys()];
// What has a control character or is not all ASCII takes other ways through the filter.
const anyText = fc.oneof(
  textOf(everyCharacter),
  textOf(everyCharacter.filter((written) => !/[\p{Cs}\0\b\v\uffff\u1112]/u.test(written))),
  textOf(everyCharacter.filter((written) => IS_ASCII.test(written))),
);

/** The same reading, written another way. */
function respelled(characters, choice) {
  return characters.map((written, at) => {
    const group = ALIKE.find(([first]) => first === READING.get(written));
    return group[(choice + at * 7) % group.length];
  });
}

describe('a phrase', () => {
  test('is placed on the characters that read as it, however far into a text', () => {
    const property = fc.property(anyText, anyText, fc.nat(400), (around, word, times) => {
      const phrase = new Phrase(`#${respelled(word, times).join('')}#`);
      const [before, found] = [around.join('').repeat(times), `#${word.join('')}#`];
      const places = [...phrase.placesIn(`${before}${found}x${before}${found}`)];
      const second = 2 * before.length + found.length + 1;
      expect(places).toEqual([
        { start: before.length, end: before.length + found.length },
        { start: second, end: second + found.length },
      ]);
    });
    fc.assert(property, { seed: 5, numRuns: 150 });
  });

  test('keeps apart what only looks like an accent', () => {
    const texts = ['=', '≠', 'か', 'が', 'कि', 'की', 'a b', 'ab'];
    expect(new Set(texts.map(fold)).size).toBe(texts.length);
  });

  test.each(['\u0301\u0316', '\u093c\u094d\u200b', ' \n'])(
    'is found after a very long run of %j',
    (run) => {
      const text = `a${run.repeat(250_000)} needle`;
      expect([...new Phrase('needle').placesIn(text)]).toHaveLength(1);
    },
  );
});

describeEachDatabase('a search', (databases) => {
  const catalog = { current: { retention: { tasks: 3_600_000 } } };
  const { signal } = new AbortController();
  const text = (characters) => ({ kind: 'text', text: characters.join('') });
  const message = (parts) => ({ messageId: 'm', parts });

  /** Each puts two texts in a task, and says what a reader then sees. */
  const PLACES = [
    (one, two) => [{ message: message([text(one), text(two)]) }, [[...one, ' ', ...two]]],
    (one, two) => [
      { artifacts: [{ parts: [{ ...text(one), metadata: {} }] }, { parts: [text(two)] }] },
      [[...one, ' ', ...two]],
    ],
    (one, two) => [
      { artifacts: [{ parts: [text(one), text(two)], isStreamedInPieces: true }] },
      [[...one, ...two]],
    ],
    (one, two) => [{ message: message([text(one)]), reason: two.join('') }, [one, two]],
    (one, two) => {
      const file = { name: one.join(''), bytes: 'ZWVlZWVlsseefi11' };
      return [{ message: message([{ kind: 'file', file }]), cause: two.join('') }, [one, two]];
    },
  ];
  const inData = (one, two) => {
    const parts = [{ kind: 'data', data: { [one.join('')]: [two.join('')] } }];
    return [{ message: message(parts) }, [one, two]];
  };

  async function store(database, account, made) {
    const tasks = [];
    for (const [{ reason, ...turn }, passages] of made) {
      const id = newTaskId();
      const body = serializeTurns([{ message: message([]), artifacts: [], ...turn }]);
      await database.adminPool.query(
        `INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                            context_id, reason, body)
         VALUES ($1, now(), now(), true, $2, $2, 'echo', 'completed', '', $3, $4)`,
        [id, account, reason && toStored(reason), body],
      );
      tasks.push({ id, readings: passages.map(readingOf) });
    }
    return tasks;
  }

  test('finds the tasks that a plain reading of every one finds', async () => {
    const database = await databases.open();
    const reader = new TaskReader(catalog, database);
    const count = databases.isEmbedded ? 30 : 150;
    const pairs = fc.sample(fc.tuple(anyText, anyText), { seed: 5, numRuns: count });
    const inTexts = pairs.map((pair, n) => PLACES[n % PLACES.length](...pair));
    const tasks = await store(database, 'texts', inTexts);
    const dataTasks = await store(
      database,
      'data',
      pairs.map((pair) => inData(...pair)),
    );

    async function search(account, q) {
      const ids = [];
      for await (const batch of reader.batches({ account, q }, signal)) {
        ids.push(...batch.tasks.map(({ id }) => id));
      }
      return ids.sort();
    }

    let matches = 0;
    for (const [n, [, passages]] of inTexts.entries()) {
      const phrase = respelled(passages[n % passages.length].slice(n % 3, 3 + (n % 11)), n);
      const wanted = readingOf(phrase);
      if (wanted.trim() === '') continue;
      const expected = (among) =>
        among
          .filter(({ readings }) => readings.some((reading) => reading.includes(wanted)))
          .map(({ id }) => id)
          .sort();
      const q = phrase.join('');
      expect([q, await search('texts', q)]).toEqual([q, expected(tasks)]);
      // Data is also found by its punctuation and escapes, which the model leaves out.
      expect([q, await search('data', q)]).toEqual([
        q,
        expect.arrayContaining(expected(dataTasks)),
      ]);
      matches += expected(tasks).length;
    }
    expect(matches).toBeGreaterThan(count / 2);
  });

  test("tells the stored JSON's own keys from the same words in its content, in any order", async () => {
    const database = await databases.open();
    const words = ['message', 'parts', 'kind', 'text', 'data', 'artifacts'];
    const data = (value) => ({ kind: 'data', data: value });
    const turn = (asked, ...replied) => ({
      message: message([asked]),
      artifacts: replied.map((part) => ({ parts: [part] })),
    });
    const [plain, said] = [text(['hello']), text([words.join(' ')])];
    const lookalike = data({
      message: { messageId: 'm' },
      artifacts: [{ parts: [plain, data({})] }],
    });
    const reversed = (value) => {
      if (Array.isArray(value)) return value.map(reversed);
      if (typeof value !== 'object') return value;
      const entries = Object.entries(value).map(([key, item]) => [key, reversed(item)]);
      return Object.fromEntries(entries.reverse());
    };
    const storeAll = (account, turns) =>
      store(
        database,
        account,
        [...turns, ...turns.map(reversed)].map((one) => [one, []]),
      );
    await storeAll('lacks', [turn(plain, data({ n: 1 })), turn(data({ n: 1 }), plain)]);
    await storeAll('has', [
      turn(said, plain),
      turn(plain, said),
      turn(lookalike, plain),
      turn(plain, lookalike),
      turn(lookalike),
      turn(data({ message: 1, parts: 1, kind: 1, text: 1, data: 1, artifacts: 1 })),
    ]);

    for (const word of words) {
      const { mayMatch } = await searchFor(word, database);
      const passed = await database.adminPrisma.$queryRaw`
        SELECT account FROM tasks WHERE account IN ('has', 'lacks') AND ${mayMatch}`;
      expect([word, passed]).toEqual([word, Array(12).fill({ account: 'has' })]);
    }
  });
});
