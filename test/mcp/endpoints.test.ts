import { randomUUID } from 'node:crypto';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { eventually, inParallel } from '../support/servers.js';
import { INSTRUCTIONS, startShop } from './support/shop.js';

let gateway, skill, issuer, config;

beforeAll(async () => {
  ({ gateway, skill, issuer, config } = await startShop());
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), issuer.goDown()]));

const rpc = (caller, path, method, params = {}) => gateway.rpc(caller, method, params, { path });
const call = (caller, path, name, input) =>
  rpc(caller, path, 'tools/call', { name, arguments: input });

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
