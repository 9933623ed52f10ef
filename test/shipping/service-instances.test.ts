import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually, freePort, inParallel } from '../support/servers.js';
import { startAgent } from '../support/upstreams/a2a-agent.js';
import { startMcpServer } from '../support/upstreams/mcp-server.js';
import { nginx, NGINX } from './compose.js';

const WRITTEN = readFileSync('deploy/nginx-service.conf', 'utf8');
// With this many, the chance that all go to one instance is below one in a million.
const ACCOUNTS = 30;

describeIfInstalled(NGINX, 'two instances of a service behind nginx-service.conf', () => {
  const proxies = [];
  let servers, agents, gateway;

  /** Resolves to the proxy's URL. */
  async function proxyFor(instances, written = WRITTEN) {
    const port = await freePort();
    const file = join(gateway.folder, `${port}.conf`);
    const localised = written
      .replace('listen 127.0.0.1:9000', `listen 127.0.0.1:${port}`)
      .replace(/service-(\d):9000/g, (_name, number) => `127.0.0.1:${instances[number - 1].port}`)
      .replaceAll('/tmp/', `${gateway.folder}/${port}-`);
    writeFileSync(file, localised);
    const child = spawn(nginx, ['-c', file, '-e', 'stderr', '-g', 'daemon off;'], {
      stdio: 'ignore',
    });
    proxies.push({ child, exited: once(child, 'exit') });
    const url = `http://127.0.0.1:${port}`;
    await eventually(() => fetch(url).catch(() => false));
    return url;
  }

  beforeAll(async () => {
    servers = await inParallel(2, () => startMcpServer('1.x with sessions'));
    // These agents do not stream, so the gateway polls them for each task.
    agents = await inParallel(2, () => startAgent('1.0', { streaming: false }));
    gateway = await Gateway.create();
    // Started as root, nginx runs its workers as another user.
    chmodSync(gateway.folder, 0o755);
    const headers = { 'X-Account': '{caller.account}' };
    const inTurn = WRITTEN.replace(/^ *hash .*/m, '');
    gateway.configure({
      plans: { pro: { default: 'unlimited' } },
      services: { tools: { mcp: `${await proxyFor(servers)}/mcp`, include: 'add', headers } },
      skills: {
        agent: { protocol: 'a2a', url: await proxyFor(agents), headers },
        scattered: { protocol: 'a2a', url: await proxyFor(agents, inTurn) },
      },
    });
    expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
    await gateway.serve();
  });
  afterAll(async () => {
    await gateway.destroy();
    for (const { child } of proxies) child.kill();
    await Promise.all(proxies.map(({ exited }) => exited));
    await Promise.all([...servers, ...agents].map((each) => each.close()));
  });

  async function add(caller) {
    const call = { name: 'tools_add', arguments: { a: 1, b: 2 } };
    const { result } = await gateway.rpc(caller, 'tools/call', call, { path: '/mcp' });
    return result.structuredContent?.sum;
  }

  /** Resolves to the state of a task after two turns. */
  async function book(skillId) {
    const caller = await newCaller('pro');
    const { result } = await gateway.send(caller, skillId, { parts: textParts('book') });
    if (result.status.state !== 'input-required') return result.status.state;
    const answer = { taskId: result.id, parts: textParts('Monday') };
    return (await gateway.send(caller, skillId, answer)).result.status.state;
  }

  test('each account keeps one MCP session, and both instances have some', async () => {
    await inParallel(ACCOUNTS, async () => {
      const caller = await newCaller('pro');
      for (let round = 0; round < 3; round++) expect(await add(caller)).toBe(3);
    });
    const sessions = servers.map(
      ({ runs }) => new Set(runs.map(({ sessionId }) => sessionId)).size,
    );
    expect(sessions[0] + sessions[1]).toBe(ACCOUNTS);
    expect(sessions).not.toContain(0);
  });

  test("an A2A task's polls and later turns reach the instance that has it", async () => {
    const states = await inParallel(ACCOUNTS, () => book('agent'));
    expect(new Set(states)).toEqual(new Set(['completed']));
    for (const { messages } of agents) expect(messages).not.toHaveLength(0);
  });

  test('without the hash, such a task fails', async () => {
    expect(await book('scattered')).toBe('failed');
  });

  test('when an instance stops, its accounts get new sessions on the other', async () => {
    const callers = await inParallel(ACCOUNTS, () => newCaller('pro'));
    await Promise.all(callers.map(add));
    await servers[0].close();
    for (const caller of callers) await eventually(async () => (await add(caller)) === 3);
  });
});
