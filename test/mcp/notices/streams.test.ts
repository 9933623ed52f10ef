import { randomUUID } from 'node:crypto';
import { metricOf } from '../../faults/support/rig.js';
import { MCP_CLIENTS, withToken } from '../../support/clients.js';
import { newOperator } from '../../support/gateway.js';
import { listenTo } from '../../support/listener.js';
import { eventually, inParallel } from '../../support/servers.js';
import { startShop } from '../support/shop.js';

const EVERY_LIST = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };

let gateway, skill, issuer, config, operator, idle;

beforeAll(async () => {
  ({ gateway, skill, issuer, config } = await startShop());
  operator = await newOperator('admin');
  idle = await listen(issuer.caller('pro'), {}, '/mcp/shop');
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), issuer.goDown()]));

const listen = (caller, options?, path = '/mcp') => listenTo(gateway.url + path, caller, options);

async function admin(method, path, body?) {
  const reply = await gateway.admin(operator, method, path, body);
  if (reply.status >= 300) throw new Error(reply.raw);
  return reply.body;
}

function reload(changes) {
  gateway.configure({ ...config, ...changes });
  return admin('POST', '/reload');
}

describe('change notices', () => {
  /** A listener with a key, whose `finish` revokes the key and gives all the changes that it heard. */
  async function listenWithKey(plan, options?, path?, skills?) {
    const key = await admin('POST', '/keys', { account: randomUUID(), plan, skills });
    const listener = await listen({ token: key.key }, options, path);
    async function finish() {
      await admin('DELETE', `/keys/${key.id}`);
      expect(await listener.ended).toBe(true);
      return listener.changes();
    }
    return Object.assign(listener, { finish, account: `/accounts/${key.account}` });
  }

  test('each official client gets its new tools after a change of plan', async () => {
    const attempts = Object.values(MCP_CLIENTS).map(async (connect) => {
      const caller = issuer.caller('basic');
      let isListening, tools;
      async function noteStream(url, init) {
        const response = await withToken(caller).fetch(url, init);
        isListening ||= response.headers.get('content-type') === 'text/event-stream';
        return response;
      }
      const listChanged = { tools: { debounceMs: 0, onChanged: (_error, list) => (tools = list) } };
      const client = await connect(gateway, { fetch: noteStream }, '/mcp/shop', { listChanged });
      const ofList = { listChanged: true };
      expect(client.getServerCapabilities()).toEqual({
        tools: ofList,
        prompts: ofList,
        resources: ofList,
      });
      await eventually(() => isListening);
      await admin('PATCH', `/accounts/${caller.account}`, { plan: 'pro' });
      expect(await eventually(() => tools)).toMatchObject([{ name: 'order.place' }]);
      await client.close();
    });
    await Promise.all(attempts);
  });

  test("follow an override, a suspension and a temporary plan's end", async () => {
    const changes = [
      [['PUT', '/pools/shop', { limits: '1/day', grant: true }]],
      [['PATCH', '', { suspended: true }]],
      [
        ['PATCH', '', { plan: 'pro', planUntil: '1h' }],
        ['PATCH', '', { planUntil: '3s' }],
      ],
    ];
    const attempts = changes.map(async (steps) => {
      const listener = await listenWithKey('basic', { notifications: { toolsListChanged: true } });
      for (const [done, [method, path, body]] of steps.entries()) {
        await admin(method, listener.account + path, body);
        await eventually(() => listener.changes().length > done);
      }
      expect(await listener.finish()).toEqual(steps.map(() => 'tools'));
      expect(listener.text).toMatch(/"id":"mine","result":\{"resultType":"complete"/);
    });
    await Promise.all(attempts);
  });

  test.each([[undefined], [EVERY_LIST]])(
    'name each list that changed (%j)',
    async (notifications) => {
      const listener = await listenWithKey('basic', { notifications });
      await admin('PATCH', listener.account, { plan: 'pro' });
      await eventually(() => listener.changes().length > 0);
      expect(await listener.finish()).toEqual(['tools', 'prompts', 'resources']);
    },
  );

  test('a reload is told only to those whose lists it changed', async () => {
    const unaffected = await Promise.all([
      listenWithKey('pro', {}, '/mcp/shop'),
      listenWithKey('pro', {}, '/mcp', ['ask me']),
      listenWithKey('pro', { notifications: { promptsListChanged: true } }),
    ]);
    const affected = await listenWithKey('basic');
    await reload({
      plans: { ...config.plans, pro: { default: '5/day', shop: '5/day' } },
      skills: { ...config.skills, echo: { ...config.skills.echo, description: 'Says it back.' } },
    });
    await eventually(() => affected.changes().length > 0);
    const heard = await Promise.all([affected, ...unaffected].map(({ finish }) => finish()));
    expect(heard).toEqual([['tools'], [], [], []]);
    await reload({});
  });

  test('a client that reconnects is told what it missed', async () => {
    const caller = issuer.caller('basic');
    const first = await listen(caller);
    const [, id] = await eventually(() => /^id: (.+)\n/m.exec(first.text));
    first.close();
    await admin('PATCH', `/accounts/${caller.account}`, { suspended: true });
    const second = await listen(caller, { headers: { 'last-event-id': id } });
    expect(await eventually(() => second.changes()[0])).toBe('tools');
    second.close();
  });

  test('a stream ends when its token expires', async () => {
    // A token is accepted for 30 seconds after its expiry, for clocks that differ.
    let seconds = 0.5;
    const listener = await eventually(async () => {
      // If a token has expired by the time it is checked, the next one lasts twice as long.
      seconds *= 2;
      const opened = await listen({
        token: issuer.token({ exp: Date.now() / 1000 - 30 + seconds }),
      });
      return opened.status === 200 && opened;
    });
    expect(await listener.ended).toBe(true);
  });

  test('a stream goes on if its token is still good when it is checked again', async () => {
    const [sub, before] = [randomUUID(), issuer.requests.introspection];
    const listener = await listen({ token: issuer.opaqueToken({ sub, plan: 'basic' }) });
    await reload({ auth: { ...config.auth, advertisedScopes: ['agents'] } });
    await eventually(() => issuer.requests.introspection >= before + 2);
    await admin('PATCH', `/accounts/${sub}`, { suspended: true });
    expect(await eventually(() => listener.changes()[0])).toBe('tools');
    listener.close();
  });

  test("an account's listeners are bounded, and hold no request memory", async () => {
    const caller = issuer.caller('pro');
    const large = await listen(caller, { notifications: EVERY_LIST, padding: 'x'.repeat(500_000) });
    const listeners = [large, ...(await inParallel(199, () => listen(caller)))];
    expect(listeners.filter(({ status }) => status !== 200)).toEqual([]);
    await eventually(async () => (await metricOf(gateway, 'ostiary_held_bytes')) === 0);
    expect((await listen(caller)).status).toBe(405);
    expect((await listen(caller, { notifications: EVERY_LIST })).status).toBe(429);

    const client = await MCP_CLIENTS['1.x'](gateway, withToken(caller));
    client.onerror = jest.fn();
    expect((await client.listTools()).tools).toHaveLength(4);
    expect(client.onerror).not.toHaveBeenCalled();
    await client.close();

    listeners.push(await listen(issuer.caller('pro')));
    expect(listeners.at(-1).status).toBe(200);
    for (const listener of listeners) listener.close();
    await eventually(async () => (await metricOf(gateway, 'ostiary_mcp_listeners')) === 1);
    expect((await listen(caller)).status).toBe(200);
  });

  test('an idle stream gets heartbeats, and does not hold up a shutdown', async () => {
    await reload({ shutdownGrace: '1h' });
    await eventually(() => idle.text.includes(': keep-alive'));
    expect(await gateway.stop()).toBe(0);
    expect(await idle.ended).toBe(true);
  });
});
