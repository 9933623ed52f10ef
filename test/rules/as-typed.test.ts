import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadSettings } from '../../src/catalog/snapshot.js';

const folder = mkdtempSync(join(tmpdir(), 'ostiary-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

function load(...lines) {
  const path = join(folder, 'ostiary.yaml');
  const start = 'plans: { pro: { default: 5/minute } }\nskills: { refund: { url: "http://a" } }';
  writeFileSync(path, [`${start}\nrules:\n  - name: a`, ...lines].join('\n    '));
  return loadSettings({ OSTIARY_CONFIG: path });
}

test.each([
  ['! skill.readOnly', /drops a "!"/],
  ['!skill.readOnly && skill.destructive', /drops a "!"/],
  ['!("hr" in caller.claims.groups)', /in single quotes/],
  ['"hr" in caller.claims.groups', /in single quotes/],
  ['args.a > 5 and args.b > 5', /CEL writes &&/],
  ['caller.plan', /not true or false/],
  ['skill.destructive == "true"', /the types differ/],
  ['caller.account == 42', /the types differ/],
  ['text.contains(5)', /no matching overload/],
])('`when: %s` is refused', (when, problem) => {
  expect(() => load(`when: ${when}`, 'then: deny')).toThrow(problem);
});

test.each([
  `'!skill.readOnly'`,
  'args.force',
  'caller.client == null',
  'int(caller.account) > 5',
  'has(args.n) && args.n > 5',
  'args.amount * 100 > 5 || args.to in ["a"]',
  'args.items.exists(item, item.price > 5)',
  `'size(args.items) > 5 ? args.a : args.b'`,
  `'!("hr" in caller.claims.groups)'`,
  'caller.claims.email.endsWith("@example.com")',
])('`when: %s` is taken', (when) => {
  expect(load(`when: ${when}`, 'then: deny').warnings).toEqual([]);
});

test.each([
  [['skills: [refunds, ref*]', 'then: deny'], /refunds matches no skill's id/],
  [['mask: card, secret'], /masks only these very letters/],
  [['mask: [card, Email, Falcon, (secrets)]'], /mask\.1: masks only these very letters/],
  [["mask: '/\\d{9}/g'"], /the slashes are matched too/],
])('%j gets a warning', (lines, warning) => {
  expect(load(...lines).warnings).toEqual([expect.stringMatching(warning)]);
});
