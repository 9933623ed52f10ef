import { ConfigService } from '@nestjs/config';
import { hostname } from 'node:os';
import { Reloader } from '../../src/reload/reloader.js';
import { Upstreams } from '../../src/upstreams/upstreams.js';
import { expectNothingRanTwice, keepBusy } from '../faults/support/load.js';
import { metricOf } from '../faults/support/rig.js';
import { call } from '../skills/harness.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnEmbedded, describeOnPostgres, silentLog } from '../support/databases.js';
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';
import { startMcpServer } from '../support/upstreams/mcp-server.js';
import { load } from './folder.js';

const held = [];
let service;
beforeAll(async () => {
  service = await startSkill({
    '.well-known': (_call, response) => answer(response, {}, 404),
    held: (_call, response) => held.push(() => answer(response, {})),
  });
});
afterAll(() => service.close());

function fileWith(skills?, rest?) {
  const echo = { url: `${service.url}/echo` };
  return { plans: { pro: { default: 'unlimited' } }, skills: { echo, ...skills }, ...rest };
}

const cardOf = async (gateway) => (await gateway.get('/.well-known/agent-card.json')).body;
const reloadAll = async (gateway) => gateway.admin(await newOperator('admin'), 'POST', '/reload');
const nameOf = ({ env }) => `${hostname()}:${env.OSTIARY_ADMIN_PORT}`;

describeOnPostgres('two replicas (server)', (database) => {
  let env, one, other;
  const configure = (...file) => [one, other].forEach((each) => each.configure(fileWith(...file)));
  async function reloadWith(...file) {
    configure(...file);
    expect((await reloadAll(one)).status).toBe(200);
  }
  beforeAll(async () => {
    env = await database.env();
    [one, other] = await Promise.all([1, 2].map(() => Gateway.start(fileWith(), env)));
  });
  afterAll(() => Promise.all([one.destroy(), other.destroy()]));

  test('reloads under load drop no call, and each holds everywhere when it returns', async () => {
    const caller = await newCaller('pro');
    const states = [];
    const loads = [one, other].map((gateway) =>
      keepBusy(4, async () => {
        const { result, raw } = await gateway.send(caller, 'echo');
        states.push(result?.status.state ?? raw);
      }),
    );
    for (const round of ['1', '2', '3', '4']) {
      await reloadWith({ echo: { url: `${service.url}/slow/10`, headers: { round } } });
      for (const gateway of [one, other]) {
        const witness = await newCaller('pro');
        await gateway.send(witness, 'echo');
        expect(service.callsBy(witness)[0].headers.round).toBe(round);
      }
    }
    await Promise.all(loads.map((each) => each.stop()));
    expect(new Set(states)).toEqual(new Set(['completed']));
    expect(service.callsBy(caller)).toHaveLength(states.length);
    expectNothingRanTwice(service.callsBy(caller));
  });

  test('sessions stay with an unchanged upstream, and end with a removed one', async () => {
    const server = await startMcpServer('1.x with sessions');
    const caller = await newCaller('pro');
    const draw = { url: server.url, protocol: 'mcp', tool: 'draw' };
    await reloadWith({ draw, waits: { url: `${service.url}/held` } });
    await one.send(caller, 'draw');
    const waiting = one.send(caller, 'waits');
    await eventually(() => held.length === 1);

    await reloadWith({ draw: { ...draw, description: 'New.' } });
    await one.send(caller, 'draw');
    expect(server.runs.map(({ sessionId }) => sessionId)).toEqual(
      Array(2).fill([...server.sessions.keys()][0]),
    );
    expect((await one.send(caller, 'waits')).error.message).toMatch(/not found/i);

    await reloadWith();
    await eventually(() => server.sessions.size === 0);
    held.pop()();
    expect((await waiting).result.status.state).toBe('completed');
    await server.close();
  });

  test('the card, tools, ceiling, purge, metrics and auth follow the file', async () => {
    const caller = await newCaller('pro');
    const client = await MCP_CLIENTS['2.x on 2026-07-28'](other, withToken(caller));
    const callEcho = () => client.callTool({ name: 'echo', arguments: { text: 'a' } });
    await callEcho();
    const added = { url: `${service.url}/echo` };
    await reloadWith(
      { added },
      { name: 'Renamed', retention: { tasks: '1s', purgeEvery: '200ms' } },
    );

    expect(await cardOf(other)).toMatchObject({ name: 'Renamed', skills: [{}, { id: 'added' }] });
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['echo', 'added']);
    expect(JSON.stringify((await callEcho())._meta)).toContain('"Renamed"');
    expect(await metricOf(other, 'ostiary_task_retention_seconds')).toBe(1);
    await eventually(
      async () => (await queryOnce(env.DATABASE_URL, 'SELECT FROM tasks')).length === 0,
    );
    await client.close();

    await reloadWith({}, { limits: { unmeteredPerSecond: 1 } });
    const refusal = await eventually(async () => {
      const { status, error } = await other.rpc(caller, 'tasks/get', { id: 'a' });
      return status === 429 && error;
    });
    expect(refusal.message).toContain('limited to 1 per second');
    expect(await (await fetch(`${other.adminUrl}/metrics`)).text()).not.toContain(
      'in_flight{skill="added"}',
    );

    await reloadWith({}, { auth: { issuer: `${service.url}/status/404`, audience: 'gateway' } });
    expect((await other.send(caller, 'echo')).status).toBe(401);
    await reloadWith();
    expect((await other.send(caller, 'echo')).status).toBe(200);
  });

  test("each replica's answer is told, logged, counted and recorded", async () => {
    await reloadWith({}, { name: 'Old' });
    one.configure(fileWith({}, { name: 'New' }));
    other.configure(fileWith({}, { name: '${ADDED_LATER}' }));
    const { code, stderr } = await one.cli(['reload', '--reason', 'rename']);
    expect([code, stderr.split('\n')[0]]).toEqual([1, '1 of 2 replicas reloaded.']);
    expect(stderr).toContain(`${nameOf(one)} reloaded`);
    expect(stderr).toMatch(
      new RegExp(`${nameOf(other)} refused.*ADDED_LATER.*needs a restart`, 's'),
    );
    expect([(await cardOf(one)).name, (await cardOf(other)).name]).toEqual(['New', 'Old']);
    await eventually(() => /ADDED_LATER.*The reload was refused/.test(other.log));
    expect(await metricOf(other, 'ostiary_config_reload_failed')).toBe(1);
    expect(await metricOf(other, 'ostiary_config_reloads_total\\{outcome="refused"\\}')).toBe(1);

    const auditor = await newOperator('auditor');
    expect((await one.admin(auditor, 'POST', '/reload')).status).toBe(403);
    const [change] = (await one.admin(auditor, 'GET', '/changes?kind=write')).body.items;
    expect(change).toMatchObject({
      action: 'config.reload',
      reason: 'rename',
      after: { reloaded: 1, refused: 1, silent: 0 },
    });

    other.configure(fileWith({}, { name: 'Newer' }));
    for (const flags of [[], ['--json']]) {
      const differing = await one.cli(['reload', ...flags]);
      expect(differing).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/different files/),
      });
      for (const each of [one, other]) {
        expect(differing.stderr).toMatch(new RegExp(`^  \\w+: ${nameOf(each)}$`, 'm'));
      }
    }
    expect(await metricOf(one, 'ostiary_config_versions')).toBe(2);
    expect(await metricOf(other, 'ostiary_config_reload_failed')).toBe(0);
  });

  test('SIGHUP reloads one replica alone', async () => {
    configure({}, { name: 'Signaled' });
    other.process.kill('SIGHUP');
    await eventually(async () => (await cardOf(other)).name === 'Signaled');
    expect((await cardOf(one)).name).toBe('New');

    one.process.kill('SIGHUP');
    await eventually(async () => (await metricOf(other, 'ostiary_config_versions')) === 1);
  });

  test('a frozen replica is reported and catches up, and a stopped one is not waited for', async () => {
    configure({}, { name: 'Thawed' });
    other.process.kill('SIGSTOP');
    const { status, body } = await reloadAll(one).finally(() => other.process.kill('SIGCONT'));
    expect(status).toBe(409);
    expect(body.errors).toContainEqual({
      field: nameOf(other),
      message: expect.stringMatching(/^did not answer/),
    });
    await eventually(async () => (await cardOf(other)).name === 'Thawed');

    await other.stop();
    expect((await reloadAll(one)).body.replicas).toMatchObject([{ name: nameOf(one) }]);
  });
});

describeOnEmbedded('one gateway (embedded)', () => {
  test('reloads, or keeps what it has', async () => {
    const gateway = await Gateway.start(fileWith());
    try {
      gateway.configure(fileWith({}, { name: 'New' }));
      expect((await reloadAll(gateway)).body.replicas).toHaveLength(1);
      gateway.configure('plans: [');
      expect((await reloadAll(gateway)).body.errors[0].message).toMatch(/not valid YAML/);
      expect((await cardOf(gateway)).name).toBe('New');
    } finally {
      await gateway.destroy();
    }
  });
});

test('a reload whose skills cannot be built stores neither its webhooks nor its unit', async () => {
  const settingsWith = (unit) => load(JSON.stringify(fileWith({}, { unit })));
  const config = new ConfigService({ ...settingsWith('USD'), load: () => settingsWith('EUR') });
  const upstreams = new Upstreams(undefined);
  jest.spyOn(upstreams, 'skillsOf').mockImplementationOnce(() => {
    throw new Error('cannot be built');
  });
  const store = jest.fn();
  const unit = { check: (snapshot) => snapshot, store };
  const metrics = { addGauge() {}, countReload() {} };
  const reloader = new Reloader(config, upstreams, unit, { adopt: store }, metrics, silentLog);

  expect((await reloader.reload('signal')).problem).toMatch(/The reload failed/);
  expect(store).not.toHaveBeenCalled();
  expect((await reloader.reload('signal')).problem).toBeNull();
  expect(store).toHaveBeenCalledTimes(2);
  await upstreams.close();
});

test('a slow reload keeps its new upstreams, and a call that it overtook runs as it began', async () => {
  const upstreams = new Upstreams(undefined);
  const settingsWith = (round) =>
    load(JSON.stringify(fileWith({ echo: { url: `${service.url}/echo`, headers: { round } } })));
  const old = upstreams.skillsOf(settingsWith('old').snapshot).get('echo');
  const config = new ConfigService({ ...settingsWith('now'), load: () => settingsWith('new') });
  upstreams.keepOnly(config.get('snapshot'));
  // The reload waits here until a sweep has run.
  const subscriptions = { adopt: () => eventually(() => old.upstream.isClosed) };
  const [metrics, log] = [{ addGauge() {}, countReload() {} }, { info() {} }];
  await new Reloader(config, upstreams, undefined, subscriptions, metrics, log).reload('signal');
  const fresh = upstreams.skillsOf(config.get('snapshot')).get('echo');
  expect([fresh.config.headers.round, fresh.upstream.isClosed]).toEqual(['new', false]);
  expect((await call(old)).outcome).toBe('completed');
  expect(service.calls.at(-1).headers.round).toBe('old');
  await upstreams.close();
});
