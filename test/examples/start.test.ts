import { execFile } from 'node:child_process';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Customer } from '../portal/support.js';
import { describeOnPostgres } from '../support/databases.js';
import {
  Gateway,
  messageTo,
  newCaller,
  quickStartEnv,
  SECRET,
  textParts,
} from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, freePort, listen } from '../support/servers.js';
import { folderWith, launch, launchProgram, startService } from './example-service.js';

const execute = promisify(execFile);

let env, gateway;
const launched = [];

beforeAll(async () => {
  // Only its addresses and request helpers are used; start.mjs runs the gateway.
  gateway = await Gateway.create();
  const { PORT, OSTIARY_ADMIN_PORT } = gateway.env;
  const OSTIARY_DATA_DIR = join(gateway.folder, 'data folder');
  env = { PORT, OSTIARY_ADMIN_PORT, OSTIARY_DATA_DIR, ...(await quickStartEnv()) };
});

afterAll(async () => {
  await Promise.all(launched.map((run) => run.stop()));
  await gateway.destroy();
});

function start(extra = {}) {
  const run = launch('start.mjs', { ...env, ...extra });
  launched.push(run);
  return run;
}

async function startUntilReady(extra) {
  const run = start(extra);
  await run.printed(/Ctrl-C stops everything/);
  const [curl] = /^curl .*$/m.exec(run.output);
  const [, token] = /Bearer ([^']+)/.exec(curl);
  return Object.assign(run, { curl, caller: { token } });
}

async function childOf(run, command) {
  const { stdout } = await execute('ps', ['-A', '-ww', '-o', 'pid=,ppid=,args=']);
  const rows = stdout.split('\n').map((row) => row.trim().split(/\s+/));
  const [pid] = rows.find(([, ppid, ...args]) => {
    return Number(ppid) === run.child.pid && args.join(' ').endsWith(command);
  });
  return Number(pid);
}

describe('npm start', () => {
  let run, firstTask;
  // The first start is just as a user's is, with no bundle.
  beforeAll(async () => (run = await startUntilReady({ NODE_OPTIONS: undefined })));

  test('prints a command that completes twice and is then refused', async () => {
    const { stdout, stderr } = await execute('sh', ['-c', `${run.curl}; echo\n`.repeat(3)]);
    const [first, second, third] = stdout
      .trim()
      .split(/\n+/)
      .map((line) => JSON.parse(line));
    firstTask = first.result;
    expect(stderr.match(/\d{3}/g)).toEqual(['200', '200', '429']);
    expect([firstTask.status.state, second.result.status.state]).toEqual([
      'completed',
      'completed',
    ]);
    expect(firstTask.artifacts[0].parts[0].text).toContain('paschal full moon');
    expect(third.error.code).toBe(-32003);
  });

  test('prints a key that signs in to the portal', async () => {
    const [, key] = /^API key +(\S+)/m.exec(run.output);
    const customer = await new Customer(gateway.url).withKey({ key });
    expect((await customer.api('overview')).body).toMatchObject({ account: 'demo', plan: 'pro' });
  });

  test('prints a console link whose token opens the admin API', async () => {
    const link = new URL(/^Console +(\S+)$/m.exec(run.output)[1]);
    const [token] = /[\w-]+\.[\w-]+\.[\w-]+/.exec(link.hash);
    expect(link.origin).toBe(gateway.adminUrl);
    expect((await gateway.admin({ token }, 'GET', '/plans')).status).toBe(200);

    // The empty overview starts its first command with this.
    const { command } = (await gateway.admin({ token }, 'GET', '/gateway')).body;
    const shell = { cwd: '/', env: { PATH: process.env.PATH } };
    const { stdout } = await execute('sh', ['-c', `${command} token --account first`], shell);
    const reply = await gateway.rpc({ token: stdout.trim() }, 'tasks/get', { id: 'none' });
    expect(reply.status).not.toBe(401);
  });

  test('prints the MCP URL, which has the named tools', async () => {
    const client = new Client({ name: 'test', version: '1' });
    const url = new URL(/^MCP +(\S+)/m.exec(run.output)[1]);
    const requestInit = { headers: { authorization: `Bearer ${run.caller.token}` } };
    await client.connect(new StreamableHTTPClientTransport(url, { requestInit }));
    const { tools } = await client.listTools();
    const saints = await client.callTool({
      name: 'get_martyrology',
      arguments: { text: '2027-10-04' },
    });
    await client.close();
    expect(
      tools
        .map(({ name }) => name)
        .sort()
        .join(' '),
    ).toBe(
      'calendar_findCelebrations calendar_getDay chat fetch get_martyrology get_mass_readings movable_feasts search',
    );
    expect(saints.content[0].text).toContain('Saint Francis of Assisi');
  });

  test('serves every example on the agent card', async () => {
    const { skills } = (await gateway.get('/.well-known/agent-card.json')).body;
    const outsideExpensivePool = skills.filter(({ id }) => !/^(catholic_qa|calendar_)/.test(id));
    expect(outsideExpensivePool).toHaveLength(5);
    for (const { id, examples } of outsideExpensivePool) {
      for (const example of examples) {
        const { result } = await gateway.send(run.caller, id, { parts: textParts(example) });
        expect([id, result.status.state]).toEqual([id, 'completed']);
      }
    }
  });

  test('serves the imported calendar', async () => {
    const dataOf = async (skillId, data) => {
      const { result } = await gateway.send(run.caller, skillId, {
        parts: [{ kind: 'data', data }],
      });
      return result.artifacts[0].parts[0].data.celebrations.map(({ id }) => id);
    };
    expect(await dataOf('calendar_getDay', { date: '2027-10-04' })).toContain('francis_of_assisi');
    const query = { name: 'Francis of', rank: ['memorial'] };
    expect(await dataOf('calendar_findCelebrations', query)).toEqual(['francis_of_assisi']);
  });

  test("shows the caller a rejection's reason", async () => {
    const parts = [{ kind: 'data', data: { date: '04/10/2027' } }];
    const { result } = await gateway.send(run.caller, 'saints_of_the_day', { parts });
    expect(result.status.message.parts[0].text).toContain('ambiguous');
  });

  test('streams movable_feasts a year at a time', async () => {
    const params = messageTo('movable_feasts', { parts: textParts('2027-2030') });
    const { raw } = await gateway.rpc(run.caller, 'message/stream', params);
    expect(raw).toMatch(/artifact-update[^]*Easter 2030-04-21[^]*"completed"/);
  });

  test('npm run traffic fills the ledger from every protocol', async () => {
    const [token] = /[\w-]+\.[\w-]+\.[\w-]+$/.exec(/^Console .*$/m.exec(run.output)[0]);
    const wanted = ['a2a-0.3', 'a2a-1.0', 'mcp', 'completed', 'rejected', 'plan_required'];
    const imported = 'calendar_getDay';
    const traffic = launch('traffic.mjs', env, ['60']);
    launched.push(traffic);
    await eventually(async () => {
      const { items } = (await gateway.admin({ token }, 'GET', '/calls?limit=100')).body;
      const seen = items
        .filter(({ account }) => account !== 'demo')
        .flatMap(({ protocol, outcome, skill }) => [protocol, outcome, skill]);
      return [...wanted, imported].every((value) => seen.includes(value));
    }, 60_000);
    const { code, output } = await traffic.stop('SIGINT');
    expect(output).toMatch(/trial-app.*free.*│ 0 +│ [1-9]/);
    const rows = [...output.matchAll(/│ (\d+) +│ (\d+) +│ '.*│$/gm)];
    expect(rows.some(([, rejected]) => rejected > 0)).toBe(true);
    expect(rows.map(([, , failed]) => failed)).toEqual(Array(6).fill('0'));
    expect(code).toBe(0);
    expect((await launch('traffic.mjs', env, ['1']).ended).code).toBe(0);
  });

  test('a second start on the same port says so, and prints no command', async () => {
    const { code, output } = await start().ended;
    expect(output).toMatch(new RegExp(`^Port ${env.PORT} is in use.* set PORT .*\n$`));
    expect(code).toBe(1);
  });

  test('Ctrl-C stops everything, and the next start still has the task', async () => {
    process.kill(-run.child.pid, 'SIGINT');
    expect((await run.ended).code).toBe(0);
    expect(await gateway.isReady()).toBe(false);

    run = await startUntilReady();
    const { result } = await gateway.rpc(run.caller, 'tasks/get', { id: firstTask.id });
    expect(result).toEqual(firstTask);
  });

  test('a child that dies takes the rest with it', async () => {
    process.kill(await childOf(run, 'service.mjs'), 'SIGKILL');
    const { code, output } = await run.ended;
    expect(output).toContain('The example service stopped (SIGKILL).');
    expect(code).toBe(1);
  });
});

test("the committed lock is what the example's description gives", async () => {
  const service = await startService();
  const env = { EXAMPLES_URL: service.url, OSTIARY_CONFIG: resolve('examples/ostiary.yaml') };
  const { code, stdout } = await gateway.cli(['sync', '--check'], { env });
  await service.stop();
  expect([code, stdout]).toEqual([0, expect.stringContaining('is up to date')]);
});

test('SIGTERM lets a running call finish', async () => {
  let release;
  const model = await startSkill({ v1: (_call, response) => (release = response) });
  const run = await startUntilReady({
    EXAMPLES_LLM_URL: `${model.url}/v1`,
    EXAMPLES_LLM_MODEL: 'small',
    OSTIARY_SECRET: SECRET,
  });
  const reply = gateway.send(await newCaller('pro'), 'catholic_qa', { parts: textParts('Lent?') });
  await eventually(() => release);
  const stopped = run.stop('SIGTERM');
  await eventually(async () => !(await gateway.isReady()));
  answer(release, { choices: [{ message: { content: 'A season.' } }] });

  expect((await reply).result.artifacts[0].parts[0].text).toBe('A season.');
  expect((await stopped).code).toBe(0);
  await model.close();
});

test('kill -9 leaves no orphan', async () => {
  const run = await startUntilReady();
  await run.stop('SIGKILL');
  expect(await gateway.isReady()).toBe(false);
});

test('SIGTERM to npm leaves no orphan', async () => {
  // The real script's shape, without its install and build.
  const start = `node -e 0 && node "${resolve('examples/start.mjs')}"`;
  const folder = folderWith({ 'package.json': JSON.stringify({ scripts: { start } }) });
  const run = launchProgram('npm', ['start', '--prefix', folder, '--no-update-notifier'], env);
  launched.push(run);
  await run.printed(/Ctrl-C stops everything/);
  await run.stop('SIGTERM');
  expect(await gateway.isReady()).toBe(false);
});

describeOnPostgres('with DATABASE_URL', (postgres) => {
  test('the printed command stores its task on that server', async () => {
    const { DATABASE_URL } = await postgres.env();
    const run = await startUntilReady({ DATABASE_URL, OSTIARY_SECRET: SECRET });
    const { stdout } = await execute('sh', ['-c', run.curl]);
    await run.stop();
    const stored = await queryOnce(DATABASE_URL, 'SELECT id FROM tasks');
    expect(stored).toEqual([{ id: JSON.parse(stdout).result.id }]);
  });
});

test('a busy admin port names its variable', async () => {
  const other = await listen();
  const { code, output } = await start({ OSTIARY_ADMIN_PORT: String(other.port) }).ended;
  await other.close();
  expect([code, output]).toEqual([1, expect.stringContaining('set OSTIARY_ADMIN_PORT')]);
});

test('a bad setting ends the start with its cause', async () => {
  const { code, output } = await start({ EXAMPLES_DOCUMENTS: folderWith() }).ended;
  expect([code, output]).toEqual([1, expect.stringContaining('no .md or .markdown file')]);
});

test('npm run traffic says when no gateway is running', async () => {
  const { code, output } = await launch('traffic.mjs', { PORT: String(await freePort()) }).ended;
  expect([code, output]).toEqual([1, expect.stringMatching(/^No gateway is running.*\n$/)]);
});
