import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Condition } from '../../src/catalog/rules/condition.js';
import { loadSettings } from '../../src/catalog/snapshot.js';
import { parseJson } from '../../src/platform/json/json.js';
import { makeRoom } from '../../src/rules/approvals/room.js';
import { allTextOf } from '../../src/rules/content.js';
import { rulesTaking } from '../../src/rules/matching.js';

const caller = {
  account: 'acme',
  subject: 'a',
  client: null,
  plan: 'pro',
  claims: { groups: ['hr'] },
};
const skill = { id: 'note', service: { id: 'note', protocol: 'http' } };

async function takes(source, ...parts) {
  const rules = [{ name: 'rule', when: new Condition(source) }];
  return (await rulesTaking(rules, { caller, skill, message: { parts } })).length === 1;
}
const data = (json) => ({ kind: 'data', data: parseJson(json) });
const text = (written) => ({ kind: 'text', text: written });

test.each([
  ['args.n > 500', '{"n":500}', false],
  ['args.n > 500', '{"n":500.00000000000000000001}', true],
  ['args.n >= 500', '{"n":499.99999999999999999999}', false],
  ['args.n > 500', '{"n":1e999}', true],
  ['args.n == 9007199254740993', '{"n":9007199254740992}', false],
  ['args.n == 9007199254740993', '{"n":9.007199254740993e15}', true],
  ['args.n == 1234567890123456800', '{"n":1234567890123456800}', true],
  ['args.n > 9007199254740992.0', '{"n":9007199254740993}', true],
  ['args.n / 100 > 5', '{"n":550}', true],
  ['args.n * 100 > 500', '{"n":5}', false],
  ['args.n > 500', '{}', true],
  ['has(args.n) && args.n > 500', '{}', false],
  ['has(args.n)', '{"n":null}', true],
  ['has(args.body.n) && args.body.n > 500', '{"body":"{\\"n\\":900}"}', true],
  ['has(args.body.n) && args.body.n > 500', '{"body":[{"n":900}]}', true],
  ['args.n == 42', '{"n":"42"}', true],
  ['args.n in [41, 42]', '{"n":"42"}', true],
  ['args.n in [41, 42]', '{"n":43}', false],
  ['args.ids == [42]', '{"ids":["42"]}', true],
  ['args.force == true', '{"force":"yes"}', true],
  ['args.repo == "prod"', '{"repo":["prod"]}', true],
  ['double(args.n) > 500', '{"n":"9,000"}', true],
  ['double(args.n) > 500', '{"n":"90"}', false],
  ['args.n', '{"n":0}', true],
  ['args.n > 500', '{"n":1,"constructor":1,"$typeName":"x","__proto__":{"n":900}}', false],
  ['size(args.items.filter(i, i.n > 1)) > 1', '{"items":[{"n":2},{"n":1}]}', false],
  ['text.lowerAscii().matches("drop\\\\s+table")', '{"q":["DROP  TABLE"]}', true],
  ['caller.client == "bot" || !("hr" in caller.claims.groups)', '{}', false],
  ['caller.claims.team == "a"', '{}', true],
  ['skill.destructive || skill.readOnly || skill.service != "note"', '{}', false],
])('%s, for %s, is %s', async (source, json, expected) => {
  expect(await takes(source, data(json))).toBe(expected);
});

test('a service that gets the parts may read any of them, or either of two values', async () => {
  const large = 'has(args.n) && args.n > 500';
  expect(await takes(large, data('{"n":1}'), text('{"n":2}'), text('hello'))).toBe(false);
  expect(await takes(large, data('{"n":1}'), data('{"n":900}'))).toBe(true);
  expect(await takes(large, data('{"n":1}'), text(' {"n":900}'))).toBe(true);
  expect(await takes(large, text('{"n":900,"n":1}'))).toBe(true);
  expect(await takes(large, text('{"n":900,}'))).toBe(true);
});

test.each([
  '{"q":"\\u0064rop"}',
  '["\\u0064rop"]',
  JSON.stringify({ query: '{"q":"\\u0064rop"}' }),
])('escapes in %s do not hide a word from text', async (json) => {
  expect(await takes('text.contains("drop")', text(json))).toBe(true);
});

test('text is every string of the message, one to a line', () => {
  const file = { kind: 'file', file: { name: 'd', bytes: 'AAAA' }, metadata: { key: 'e' } };
  const parts = [text('a'), data('{"key":["b",{"n":9007199254740993,"key":"c"}]}'), file];
  expect(allTextOf({ parts, metadata: { skillId: 'note', key: 'f' } })).toBe('a\nb\nc\nd\ne\nf');
});

test.each([
  ['args.n > 1', []],
  ['caller.claims.a.b == caller.claims["c-d"] && has(caller.claims.e)', ['a', 'c-d', 'e']],
  ['"a" in caller.claims', 'all'],
  ['[caller].exists(c, c.claims.a)', 'all'],
  ['[1].exists(caller, caller > 0)', []],
])('%s reads the claims %j', (source, claims) => {
  expect(new Condition(source).claims).toEqual(claims);
});

test('mistakes in rules are refused when the file loads, each with its line', () => {
  const folder = mkdtempSync(join(tmpdir(), 'ostiary-rules-'));
  const path = join(folder, 'ostiary.yaml');
  writeFileSync(
    path,
    `plans: { pro: { default: unlimited } }
skills: { note: { url: 'http://127.0.0.1:1' } }
rules:
  - { name: a, then: deny, when: arg.n > 1 }
  - { name: b, then: deny, when: caller.acount == "x" }
  - { name: c, then: deny, when: text.includes("x") }
  - { name: d, then: deny, when: args.n > }
  - { name: e, then: deny, when: 'text.matches("(")' }
  - { name: f, then: deny, when: 'args.l.all(i, j > 1)' }
  - { name: g, then: deny, when: text.contains() }
  - { name: h }`,
  );
  const expected = [
    /rules\.0\.when: .*unknown variable arg.*\(line 4\)/,
    /caller has no field acount.*\(line 5\)/,
    /unknown function includes \(line 6\)/,
    /at column 8.*\(line 7\)/,
    /missing closing \).*\(line 8\)/,
    /unknown variable j.*\(line 9\)/,
    /contains cannot be called so.*\(line 10\)/,
    /rules\.7\.then: is missing.*\(line 11\)/,
  ];
  try {
    for (const line of expected) expect(() => loadSettings({ OSTIARY_CONFIG: path })).toThrow(line);
  } finally {
    rmSync(folder, { recursive: true });
  }
});

test("an account's waiting bytes are bounded, and the member that holds most gives way", () => {
  const [a, b, c] = ['big', 'big', 'small'].map((subject) => ({ subject, bytes: 30 }));
  expect(makeRoom([a, b, c], { subject: 'big', bytes: 10 }, 100)).toEqual([]);
  expect(makeRoom([a, b, c], { subject: 'big', bytes: 11 }, 100)).toBeUndefined();
  expect(makeRoom([c, a, b], { subject: 'new', bytes: 20 }, 100)).toEqual([a]);
  expect(makeRoom([a, b, c], { subject: 'new', bytes: 70 }, 100)).toBeUndefined();
});
