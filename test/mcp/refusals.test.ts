import { randomUUID } from 'node:crypto';
import { errorMessage } from '../../src/api/errors.js';
import { fileSchema } from '../../src/catalog/file/file-schema.js';
import { GatewayError } from '../../src/platform/errors.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';

const ROUTES = {
  large: (_call, response) => answer(response, { parts: textParts('x'.repeat(100_000)) }),
  verbose: (_call, response) =>
    answer(response, { state: 'input-required', parts: textParts('x'.repeat(100_000)) }),
};

let gateway, skill, config;

beforeAll(async () => {
  skill = await startSkill(ROUTES);
  config = {
    upgradeUrl: 'https://example.com/upgrade?for={caller.account}',
    plans: { open: { default: 'unlimited' }, one: { default: '1/day' }, none: {} },
    defaultSkill: 'echo',
    skills: {
      echo: { url: `${skill.url}/echo` },
      large: { url: `${skill.url}/large` },
      verbose: { url: `${skill.url}/verbose` },
    },
  };
  gateway = await Gateway.create(config);
  await gateway.serve();
});
afterAll(() => Promise.all([gateway.destroy(), skill.close()]));

test('a wait of over an hour is given as a date', () => {
  const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.parse('2030-01-01T10:00:00.400Z'));
  const [short, long] = [3600, 50_400].map((retryAfter) =>
    errorMessage(
      { title: 'Rate limit exceeded' },
      new GatewayError('rateLimited', '', { retryAfter }),
    ),
  );
  clock.mockRestore();
  expect(short).toBe('Rate limit exceeded; retry in 3600 s');
  expect(long).toBe('Rate limit exceeded; retry at 2030-01-02T00:00:00Z');
});

test.each(['{caller.subject}', '{account}'])('upgradeUrl may not have %s', (placeholder) => {
  const upgradeUrl = `https://example.com/${placeholder}`;
  const { error } = fileSchema.safeParse({
    upgradeUrl,
    plans: {},
    skills: { a: { url: 'http://127.0.0.1:1' } },
  });
  expect(error.issues).toMatchObject([{ path: ['upgradeUrl'] }]);
});

test('a refusal by plan or quota gives the upgrade link in every dialect, and a suspension does not', async () => {
  const account = `a&b ${randomUUID()}`;
  const upgradeUrl = `https://example.com/upgrade?for=${encodeURIComponent(account)}`;
  const link = expect.stringContaining(`; upgrade at ${upgradeUrl}`);
  const [limited, planless] = [
    await newCaller('one', { account }),
    await newCaller('none', { account }),
  ];
  await gateway.send(limited, 'echo');
  const message = { role: 'ROLE_USER', messageId: 'm', parts: [{ text: 'a' }] };
  for (const caller of [limited, planless]) {
    expect((await gateway.send(caller, 'echo')).error).toMatchObject({
      message: link,
      data: { upgradeUrl },
    });
    const { error } = await gateway.rpc(caller, 'SendMessage', { message });
    expect([error.message, error.data[0].metadata]).toEqual([link, { upgradeUrl }]);
    const client = await MCP_CLIENTS['1.x'](gateway, withToken(caller));
    const result = await client.callTool({ name: 'echo', arguments: { text: 'a book' } });
    await client.close();
    expect([result.content[0].text, result._meta['ostiary/upgradeUrl']]).toEqual([
      link,
      upgradeUrl,
    ]);
  }
  expect((await gateway.rpc(planless, 'tasks/get', { id: 'any' })).error.data).toEqual({
    upgradeUrl,
  });

  await gateway.admin(
    await newOperator('admin'),
    'PATCH',
    `/accounts/${encodeURIComponent(account)}`,
    {
      suspended: true,
      reason: 'test',
    },
  );
  await eventually(async () => (await gateway.send(limited, 'echo')).status === 403);
  expect((await gateway.send(limited, 'echo')).raw).not.toMatch('upgrade');
});

// These come last, as they leave the ceiling low.
test.each([
  ['a finished task', 'large', {}, -32004],
  ['a large task and the wrong context', 'verbose', { contextId: 'other' }, -32602],
])('a send that names %s counts against the ceiling', async (_name, skillId, fields, code) => {
  gateway.configure({ ...config, limits: { unmeteredPerSecond: 1 } });
  gateway.process.kill('SIGHUP');
  const caller = await newCaller('open');
  const taskId = (await gateway.send(caller, skillId)).result.id;
  const message = {
    role: 'ROLE_USER',
    messageId: 'm',
    taskId,
    parts: [{ text: 'a' }],
    ...fields,
  };
  const send = async () => (await gateway.rpc(caller, 'SendMessage', { message })).error.code;
  expect(await send()).toBe(code);
  await eventually(async () => (await inParallel(5, send)).includes(-31429));
});
