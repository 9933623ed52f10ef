import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { metricOf } from '../faults/support/rig.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newOperator, textParts } from '../support/gateway.js';
import { MockIssuer } from '../support/issuer.js';
import { listenTo } from '../support/listener.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';

const INSTRUCTIONS = 'Call order.place last.';
const EVERY_LIST = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
const DOCUMENT = {
  openapi: '3.1.0',
  info: { title: 'Books', version: '1' },
  paths: { '/echo': { get: { operationId: 'books/list', responses: {} } } },
};

const ROUTES = {
  async server(call, response) {
    const { id, method, params } = call.body;
    if (params?.arguments?.waits) await new Promise((resolve) => (call.go = resolve));
    const results = {
      'server/discover': {
        supportedVersions: ['2026-07-28'],
        capabilities: { tools: {}, prompts: {}, resources: {} },
        instructions: INSTRUCTIONS,
      },
      'tools/list': { tools: [{ name: 'order.place', inputSchema: { type: 'object' } }] },
      'prompts/list': { prompts: [{ name: 'greet' }] },
      'resources/list': { resources: [] },
      'resources/templates/list': { resourceTemplates: [] },
      'tools/call': { content: [{ type: 'text', text: randomUUID() }] },
    };
    answer(response, { jsonrpc: '2.0', id, result: results[method] });
  },
  ask: (_call, response) => answer(response, { state: 'input-required', parts: textParts('Why?') }),
};

let gateway, skill, issuer, config, operator, idle;

beforeAll(async () => {
  [skill, issuer] = [await startSkill(ROUTES), await MockIssuer.start()];
  operator = await newOperator('admin');
  config = {
    description: 'Everything we offer.',
    // One test opens more streams than the default allows in a second.
    limits: { unmeteredPerSecond: 100_000 },
    auth: { ...issuer.auth, introspection: issuer.introspection },
    plans: {
      once: { default: '1/day' },
      basic: { default: 'unlimited' },
      pro: { default: 'unlimited', shop: 'unlimited' },
    },
    services: {
      shop: {
        mcp: `${skill.url}/server`,
        include: ['*'],
        prompts: ['*'],
        resources: ['shop://*'],
        pool: 'shop',
      },
      library: { openapi: 'books.json', url: skill.url, include: ['*'] },
    },
    skills: { echo: { url: `${skill.url}/echo` }, 'ask me': { url: `${skill.url}/ask` } },
  };
  gateway = await Gateway.create(config);
  writeFileSync(join(gateway.folder, 'books.json'), JSON.stringify(DOCUMENT));
  expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
  await gateway.serve();
  idle = await listen(issuer.caller('pro'), {}, '/mcp/shop');
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), issuer.goDown()]));

const listen = (caller, options?, path = '/mcp') => listenTo(gateway.url + path, caller, options);
const rpc = (caller, path, method, params = {}) => gateway.rpc(caller, method, params, { path });
const call = (caller, path, name, input) =>
  rpc(caller, path, 'tools/call', { name, arguments: input });

async function admin(method, path, body?) {
  const reply = await gateway.admin(operator, method, path, body);
  if (reply.status >= 300) throw new Error(reply.raw);
  return reply.body;
}

function reload(changes) {
  gateway.configure({ ...config, ...changes });
  return admin('POST', '/reload');
}

describe('/mcp/<service>', () => {
  test.each(Object.entries(MCP_CLIENTS))('shows the client %s one service', async (_, connect) => {
    const seen = {};
    for (const path of ['/mcp', '/mcp/shop', '/mcp/library', '/mcp/ask%20me']) {
      const client = await connect(gateway, withToken(issuer.caller('pro')), path);
      const { tools } = await client.listTools();
      seen[path] = [client.getInstructions(), ...tools.map(({ name }) => name)];
      if (path === '/mcp/shop') await client.callTool({ name: 'order.place', arguments: {} });
      await client.close();
    }
    expect(seen).toEqual({
      '/mcp': [config.description, 'echo', 'ask me', 'shop_order_place', 'library_books_list'],
      '/mcp/shop': [INSTRUCTIONS, 'order.place'],
      '/mcp/library': [config.description, 'books_list'],
      '/mcp/ask%20me': [config.description, 'ask me'],
    });
    expect(skill.calls.at(-1).body.params.name).toBe('order.place');
  });

  test("shares the plan and the quota of /mcp, and has no other service's tool", async () => {
    const caller = issuer.caller('once');
    expect((await rpc(caller, '/mcp/shop', 'tools/list')).result.tools).toEqual([]);
    expect((await call(caller, '/mcp/shop', 'echo', { text: 'a' })).error.code).toBe(-32602);
    expect((await call(caller, '/mcp/echo', 'echo', { text: 'b' })).result.isError).toBeFalsy();
    const { result } = await call(caller, '/mcp', 'echo', { text: 'c' });
    expect(result.content[0].text).toMatch(/Rate limit/);
  });

  test('a retry on /mcp gets the reply that was not delivered here', async () => {
    const caller = issuer.caller('pro');
    const input = { waits: randomUUID() };
    const sent = () => skill.calls.filter(({ raw }) => raw.includes(input.waits));
    const first = call(caller, '/mcp/shop', 'order.place', input);
    await eventually(() => sent()[0]?.go);
    const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 1 } };
    await gateway.post(caller, cancel, { path: '/mcp/shop' });
    sent()[0].go();
    const { content } = (await first).result;
    expect((await call(caller, '/mcp', 'shop_order_place', input)).result.content).toEqual(content);
    expect(sent()).toHaveLength(1);
  });

  test('a token for one endpoint opens no other, and reaches none of their tasks', async () => {
    const sub = randomUUID();
    const tokenFor = (path) => ({
      token: issuer.token({ sub, plan: 'pro', aud: gateway.url + path }),
    });
    const [all, one] = [tokenFor('/mcp'), tokenFor('/mcp/echo')];
    const paths = ['/mcp/echo', '/mcp', '/mcp/shop', '/mcp/absent', '/api/v1/a2a'];
    const statuses = (caller) =>
      inParallel(paths.length, async (n) => (await rpc(caller, paths[n], 'ping')).status);
    expect(await statuses(all)).toEqual([200, 200, 200, 404, 401]);
    expect(await statuses(one)).toEqual([200, 401, 401, 401, 401]);

    async function answerTo(name, input) {
      const taskId = (await call(all, '/mcp', name, input)).result._meta['ostiary/taskId'];
      const { result } = await call(one, '/mcp/echo', 'echo', { text: 'Because', taskId });
      return result.content[0].text;
    }
    expect(await answerTo('ask me', { text: 'Hello' })).toMatch(/not that of the task/);
    expect(await answerTo('shop_order_place', {})).toMatch(/token's audience does not include/);
    expect(skill.callsBy({ account: sub })).toHaveLength(1);
  });

  test('without a token, a service that exists looks like one that does not', async () => {
    async function repliesAbout(name) {
      const metadataPath = `/.well-known/oauth-protected-resource/mcp/${name}`;
      const path = `/mcp/${name}`;
      const replies = [rpc(null, path, 'ping'), gateway.get(path), gateway.get(metadataPath)];
      return (await Promise.all(replies)).map(({ status, headers, raw }) =>
        `${status} ${headers.get('www-authenticate')} ${raw}`.replaceAll(name, 'NAME'),
      );
    }
    const replies = await repliesAbout('shop');
    expect(await repliesAbout('absent')).toEqual(replies);
    expect(await repliesAbout('a%22%0D%0Ab')).toEqual(replies);
    expect(replies[0]).toMatch(/^401 .*resource_metadata=".+-resource\/mcp\/NAME"/);
    expect(replies[2]).toContain(`"resource":"${gateway.url}/mcp/NAME"`);
    // A proxy takes a reply with a very long header for a failure of the replica.
    expect((await repliesAbout('%25'.repeat(1000)))[0].length).toBeLessThan(1000);
  });
});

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
    const expiring = () => ({ token: issuer.token({ exp: Date.now() / 1000 - 28 }) });
    const listener = await eventually(async () => {
      const opened = await listen(expiring());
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
