import { describeEachDatabase } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';
import { startMcpServer } from '../support/upstreams/mcp-server.js';

describeEachDatabase('retention and legal holds', (database) => {
  let gateway, skill, service, config, admin;
  const isShown = async (caller, id) => !!(await gateway.rpc(caller, 'tasks/get', { id })).result;
  const expiry = (caller, id) => eventually(async () => !(await isShown(caller, id)));
  const isStored = async (id) => (await admin('GET', `/tasks/${id}`)).status === 200;
  const retain = (caller, retention) =>
    admin('PATCH', `/accounts/${caller.account}`, { retention });
  const counted = async ({ account }) =>
    (await admin('GET', `/task-counts?account=${account}`)).body.accounts;

  /** Makes a call, and resolves to its task's id and a way to send the same message again. */
  async function call(caller, skillId, fields?) {
    const params = messageTo(skillId, fields);
    const again = async () => (await gateway.rpc(caller, 'message/send', params)).result?.id;
    const id = await again();
    expect(id).toBeDefined();
    return { id, again };
  }

  /** Resolves once everything from before now that had the shortest retention has been purged. */
  async function purge() {
    const caller = await newCaller('pro');
    await call(caller, 'brief');
    await eventually(async () => (await counted(caller)).length === 0);
  }

  beforeAll(async () => {
    [skill, service] = await Promise.all([startSkill(), startMcpServer('2.x')]);
    const url = `${skill.url}/echo`;
    config = {
      plans: { pro: { default: 'unlimited' } },
      retention: { tasks: '1s', purgeEvery: '200ms' },
      skills: { brief: { url }, long: { url, retention: '1h' }, strict: { url, retention: '1h' } },
      services: {
        tools: {
          mcp: service.url,
          include: ['*'],
          retention: '2h',
          skills: { shout: { retention: '3h' } },
        },
      },
    };
    gateway = await Gateway.create(config, await database.env());
    expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
    await gateway.serve();
    const operator = await newOperator('admin');
    admin = (method, path, body?) => gateway.admin(operator, method, path, body);
  });

  afterAll(() => Promise.all([gateway?.destroy(), skill.close(), service.close()]));

  test("a service's retention is the default for its skills", async () => {
    const { skills } = (await admin('GET', '/gateway')).body;
    const others = skills.filter(({ id }) => id.startsWith('tools_') && id !== 'tools_shout');
    expect(new Set(others.map(({ retentionMs }) => retentionMs))).toEqual(new Set([7_200_000]));
    expect(skills.find(({ id }) => id === 'tools_shout').retentionMs).toBe(10_800_000);
  });

  test("a skill's longer retention keeps its tasks, and their retries run nothing", async () => {
    const caller = await newCaller('pro');
    const [long, brief] = [await call(caller, 'long'), await call(caller, 'brief')];
    await purge();
    expect(await isShown(caller, brief.id)).toBe(false);
    expect(await isShown(caller, long.id)).toBe(true);
    expect(await long.again()).toBe(long.id);
    expect(skill.callsBy(caller)).toHaveLength(2);
    expect(await brief.again()).not.toBe(brief.id);
    expect(skill.callsBy(caller)).toHaveLength(3);
  });

  test("a retry that could not start a call is recognised for its skill's retention", async () => {
    const caller = await newCaller('pro');
    const strict = await call(caller, 'strict');
    config.skills.strict.inputSchema = { type: 'object', required: ['city'] };
    gateway.configure(config);
    gateway.process.kill('SIGHUP');
    await eventually(async () => (await gateway.send(caller, 'strict')).error);
    await purge();
    expect(await strict.again()).toBe(strict.id);
  });

  test("an account's retention comes before the skill's, and applies to stored tasks", async () => {
    const caller = await newCaller('pro');
    const long = await call(caller, 'long');
    await retain(caller, '1h');
    const brief = await call(caller, 'brief');
    await purge();
    expect(await isShown(caller, brief.id)).toBe(true);
    expect(await brief.again()).toBe(brief.id);

    await retain(caller, null);
    await eventually(async () => (await counted(caller))[0].tasks === 1);
    await retain(caller, '1s');
    expect(await isShown(caller, long.id)).toBe(false);
    await eventually(async () => (await counted(caller)).length === 0);
    expect(await long.again()).not.toBe(long.id);
  });

  test("a subject's hold keeps its tasks for operators alone, until it is released", async () => {
    const [ann, bob] = await Promise.all(
      ['ann', 'bob'].map((subject) => newCaller('pro', { account: 'shop', subject })),
    );
    await call(bob, 'brief');
    expect((await admin('PUT', '/accounts/shop/legal-hold', { subject: 'ann' })).status).toBe(200);
    const kept = await call(ann, 'brief', { parts: textParts('the disputed fee') });
    const free = await call(bob, 'brief', { parts: textParts('the disputed fee') });
    await expiry(ann, kept.id);
    await purge();

    expect([await isStored(kept.id), await isStored(free.id)]).toEqual([true, false]);
    for (const query of ['account=shop', 'q=disputed', 'subject=ann&q=disputed']) {
      const { items } = (await admin('GET', `/tasks?${query}`)).body;
      expect(items.map(({ id }) => id)).toEqual([kept.id]);
    }
    expect((await admin('GET', `/calls/${kept.id}`)).body.taskStored).toBe(true);
    const headers = { 'a2a-version': '1.0' };
    expect((await gateway.rpc(ann, 'ListTasks', {}, { headers })).result.tasks).toEqual([]);
    expect(await kept.again()).not.toBe(kept.id);

    const erase = async (query) => (await admin('DELETE', `/accounts/shop/tasks${query}`)).status;
    expect([await erase(''), await erase('?subject=ann'), await erase('?subject=bob')]).toEqual([
      409, 409, 200,
    ]);
    expect((await admin('DELETE', '/accounts/shop/legal-hold')).status).toBe(404);
    expect(await isStored(kept.id)).toBe(true);
    expect((await admin('DELETE', '/accounts/shop/legal-hold?subject=ann')).status).toBe(200);
    expect(await isStored(kept.id)).toBe(false);
    await eventually(async () => (await counted(ann)).length === 0);
  });

  if (!database.isEmbedded) {
    test('a customer does not see the calls that only a hold keeps', async () => {
      const caller = await newCaller('pro');
      const [old, recent] = [await call(caller, 'long'), await call(caller, 'long')];
      await admin('PUT', `/accounts/${caller.account}/legal-hold`);
      await queryOnce(
        gateway.env.DATABASE_URL,
        `UPDATE calls SET at = at - INTERVAL '91 days' WHERE id = '${old.id}'`,
      );
      const idsIn = ({ body }) => body.items.map(({ id }) => id);
      const headers = { authorization: `Bearer ${caller.token}` };
      expect(idsIn(await gateway.get('/api/v1/calls', { headers }))).toEqual([recent.id]);
      const forOperators = await admin('GET', `/calls?account=${caller.account}`);
      expect(idsIn(forOperators)).toEqual([recent.id, old.id]);
    });
  }

  test('the command line says that a hold may keep older tasks', async () => {
    const { stderr } = await gateway.cli(['tasks', '--from', '1h']);
    expect(stderr).toContain('keeps tasks for 1s, so older ones are gone, unless a legal hold');
  });
});
