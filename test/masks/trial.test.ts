import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeEachDatabase } from '../support/databases.js';
import { Gateway, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { CARD, EMAIL } from './samples.js';

// More than one statement reads.
const FILLERS = 520;
const PROPOSED = `
secret: \${NOT_SET}
rules:
  - { name: large, skills: [echo], when: 'has(args.amount) && args.amount > 500', then: approve }
  - { name: cheap-plan, when: caller.plan == "basic", then: deny }
  - { name: later-turn, when: 'text.contains("\${WORD}")', then: deny }
  - { name: cards, mask: card }
  - { name: sent-addresses, mask: email, in: request }
  - { name: replied-addresses, mask: email, in: reply }
  - { name: groups, when: '"hr" in caller.claims.groups', then: deny }
`;

describeEachDatabase('trying rules', (database) => {
  let gateway, skill, auditor, ids;
  const tryRules = (body, query = '') => gateway.admin(auditor, 'POST', `/rules/try${query}`, body);

  beforeAll(async () => {
    skill = await startSkill({
      ask({ body }, response) {
        const question = { state: 'input-required', parts: textParts(`Is it ${EMAIL}?`) };
        answer(response, body.history ? { parts: textParts('done') } : question);
      },
    });
    const config = {
      plans: { basic: { default: 'unlimited' }, pro: { default: 'unlimited' } },
      skills: { echo: { url: `${skill.url}/echo` }, ask: { url: `${skill.url}/ask` } },
      rules: [
        { name: 'no-drops', when: 'text.contains("drop")', then: 'deny' },
        { name: 'wipes', skills: ['echo'], when: 'text.contains("wipe")', then: 'approve' },
        { name: 'password', mask: '${PASSWORD}' },
      ],
    };
    gateway = await Gateway.start(config, { ...(await database.env()), PASSWORD: 'open-sesame' });
    auditor = await newOperator('auditor');
    const [acme, basic] = [await newCaller('pro', { account: 'acme' }), await newCaller('basic')];
    const send = async (caller, id, parts, more?) =>
      (await gateway.send(caller, id, { parts, ...more })).result.id;
    ids = {
      data: await send(acme, 'echo', [{ kind: 'data', data: { amount: 900 } }]),
      small: await send(basic, 'echo', [{ kind: 'data', data: { amount: 5 } }]),
      long: await send(acme, 'echo', textParts(`${'word '.repeat(5000)}${CARD}`)),
      asked: await send(acme, 'ask', textParts('hello')),
    };
    await send(acme, 'ask', textParts('pineapple'), { taskId: ids.asked });
    for (let sent = 0; sent < FILLERS; sent += 40) {
      await Promise.all(Array.from({ length: 40 }, () => gateway.send(acme, 'echo')));
    }
    ids.json = await send(acme, 'echo', textParts('{"amount": 501}'));
  });
  afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

  test('the command says what each rule would have caught, and is recorded as a read', async () => {
    writeFileSync(join(gateway.folder, 'new.yaml'), PROPOSED);
    const env = { WORD: 'pineapple' };
    const { stdout, stderr } = await gateway.cli(['rules', 'try', 'new.yaml', '--json'], { env });
    expect(stderr).toBe('');
    expect(JSON.parse(stdout)).toMatchObject({
      tasks: FILLERS + 5,
      rules: [
        {
          name: 'large',
          matches: 2,
          taskIds: [ids.json, ids.data],
          accounts: [{ account: 'acme', matches: 2 }],
        },
        { name: 'cheap-plan', matches: 1, taskIds: [ids.small] },
        { name: 'later-turn', matches: 1, taskIds: [ids.asked] },
        { name: 'cards', matches: 1, taskIds: [ids.long] },
        { name: 'sent-addresses', matches: 0, taskIds: [] },
        { name: 'replied-addresses', matches: 1, taskIds: [ids.asked] },
        { name: 'groups', triable: false, matches: null, taskIds: [] },
      ],
    });
    const { body, raw } = await gateway.admin(auditor, 'GET', `/changes?task=${ids.long}`);
    expect(body.items).toMatchObject([{ kind: 'read', action: 'rules.try' }]);
    expect(raw).not.toContain('pineapple');

    const plain = await gateway.cli(['rules', 'try', 'new.yaml'], { env });
    expect(plain.stdout).toContain('large: It would have held for approval 2 tasks of 1 account.');
    expect(plain.stdout).toContain('groups: It cannot be tried');
    expect(plain.stdout).toContain(ids.data);
  });

  test('the route tells its progress, counts beyond its limit, and keeps to a period', async () => {
    const yaml = '- { name: all, then: deny }';
    const { raw } = await tryRules({ yaml, limit: 1 }, '?format=ndjson');
    const lines = raw
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines[0].progress.tasks).toBe(500);
    expect(lines.at(-1).result.rules).toMatchObject([
      { matches: FILLERS + 5, taskIds: [ids.json] },
    ]);
    expect((await tryRules({ yaml, to: '10m' })).body.rules[0].matches).toBe(0);
  });

  test('mistakes are named', async () => {
    const yaml = '- { name: a, when: arg.x > 1, then: deny }\n- { name: b, mask: "x*" }';
    const { problems } = (await gateway.admin(auditor, 'POST', '/rules/check', { yaml })).body;
    expect(problems).toEqual([
      expect.stringMatching(/^rules\.0\.when: .*unknown variable arg/),
      expect.stringMatching(/^rules\.1\.mask.*matches empty text/),
    ]);
    for (const bad of [yaml, '', '[', 'rules: []', '&a [*a]']) {
      expect((await tryRules({ yaml: bad })).status).toBe(400);
    }
  });

  test('the list counts what each rule refused, and shows no variable', async () => {
    const caller = await newCaller('pro');
    for (const word of ['drop', 'drop', 'drop', 'wipe', 'open-sesame']) {
      await gateway.send(caller, 'echo', { parts: textParts(word) });
    }
    const list = () => gateway.admin(auditor, 'GET', '/rules');
    await eventually(async () => (await list()).body.rules[2].fired > 0);
    const { body, raw } = await list();
    expect(body.rules).toMatchObject([
      { name: 'no-drops', action: 'deny', fired: 3 },
      { name: 'wipes', action: 'approve', skills: ['echo'], fired: 1 },
      { name: 'password', action: 'mask', mask: ['${PASSWORD}'], fired: 1 },
    ]);
    expect(raw).not.toContain('open-sesame');
    expect((await gateway.cli(['rules'])).stdout).toMatch(/no-drops +deny +3 /);
  });
});
