import { resolve } from 'node:path';
import { handWrittenSkill, skillSchema } from '../../../src/catalog/file/skill-schema.js';
import { parseJson, stringifyJson } from '../../../src/platform/json/json.js';
import { describeMcp } from '../../../src/upstreams/mcp/describe.js';
import { IDLE_SESSION_MS } from '../../../src/upstreams/mcp/session.js';
import { Line } from '../../../src/upstreams/mcp/stdio/lines.js';
import { MOST_SILENCE_MS } from '../../../src/upstreams/mcp/stdio/session.js';
import { Upstream } from '../../../src/upstreams/upstream.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { eventually, inParallel, isRunning, sleep } from '../../support/servers.js';
import { call, data, DELICATE_JSON, forThisTest, holdTimers, requestWith } from '../harness.js';

const SERVER = [process.execPath, resolve('test/support/upstreams/stdio-server.mjs')];

function serverWith(keys = {}) {
  const keysOfSkill = skillSchema.parse({ url: 'http://unused', protocol: 'mcp', tool: 'act' });
  const config = handWrittenSkill('stdio', keysOfSkill);
  const service = { ...config.service, url: 'stdio:', command: SERVER, ...keys };
  const upstream = forThisTest(new Upstream(service));
  const skillWith = (own?) =>
    new UpstreamSkill(upstream, { ...config, url: 'stdio:', service, ...own }, 1_000_000);
  const run = (input, caller?, own?) => call(skillWith(own), data(input), caller);
  const ask = async (input, caller?) => (await run(input, caller)).artifacts[0].parts[0].data;
  const pidOf = async (caller?) => (await ask({ do: 'tell' }, caller)).pid;
  return { service, upstream, skillWith, run, ask, pidOf };
}

const from = (id, subject = id) => ({ account: { id, plan: null }, subject });

test('a command gets PATH, HOME and its env, and no other variable', async () => {
  const { env } = await serverWith({ env: { LANG: 'C.UTF-8' } }).ask({ do: 'tell' });
  expect(env).toEqual({ PATH: process.env.PATH, HOME: process.env.HOME, LANG: 'C.UTF-8' });
});

test.each([
  [false, 3],
  [true, 1],
])('with shared: %j, three callers get %i processes', async (shared, count) => {
  const { pidOf } = serverWith({ shared });
  const callers = [from('a', 'one'), from('a', 'two'), from('b', 'one')];
  const pids = await inParallel(9, (n) => pidOf(callers[n % 3]));
  expect(new Set(pids).size).toBe(count);
  expect(pids.slice(3, 6)).toEqual(pids.slice(0, 3));
});

test('an idle process is ended, and the next call starts another', async () => {
  const { pidOf } = serverWith();
  const becomeIdle = holdTimers(IDLE_SESSION_MS);
  const first = await pidOf();
  becomeIdle();
  await eventually(() => !isRunning(first));
  expect(await pidOf()).not.toBe(first);
});

test("an account has half of the processes at most, and ends its own, not another's", async () => {
  const { pidOf } = serverWith({ maxInFlight: 4 });
  const other = await pidOf(from('other'));
  const crowd = [];
  for (const subject of 'abcd') crowd.push(await pidOf(from('crowd', subject)));
  expect(crowd.map(isRunning)).toEqual([false, false, true, true]);
  await pidOf(from('third'));
  await pidOf(from('fourth'));
  expect([...crowd.slice(2), other].map(isRunning)).toEqual([false, true, true]);
});

test('a caller waits for a busy process of its account, which finishes its call', async () => {
  const { ask } = serverWith({ maxInFlight: 2 });
  const [one, two] = await inParallel(2, (n) => ask({ do: 'wait', ms: 200 }, from('a', `${n}`)));
  expect([isRunning(one.pid), isRunning(two.pid)]).toEqual([false, true]);
});

test('closing ends a process that will not leave, and its child', async () => {
  const { ask, upstream } = serverWith();
  const { pids } = await ask({ do: 'entrench' });
  await upstream.close();
  await eventually(() => !pids.some(isRunning));
});

test.each([
  [false, 'out of ink [hidden]'],
  [true, undefined],
])('with shared: %j, a crash fails its call, with the cause %j', async (shared, cause) => {
  const { run, pidOf } = serverWith({ shared, env: { API_KEY: 'a-long-secret' } });
  const first = await pidOf();
  const detail = 'the server exited with 3';
  const reason = 'The skill failed.';
  expect(await run({ do: 'crash' })).toEqual({ outcome: 'failed', reason, detail, cause });
  expect(await pidOf()).not.toBe(first);
});

test('a server that hangs is replaced, and other callers never notice', async () => {
  const { run, pidOf } = serverWith();
  const [first, other] = [await pidOf(), await pidOf(from('other'))];
  expect((await run({ do: 'freeze' }, {}, { timeout: 200 })).outcome).toBe('failed');
  expect(await pidOf()).not.toBe(first);
  expect(await pidOf(from('other'))).toBe(other);
  await eventually(() => !isRunning(first));
});

test('a call that is stopped is canceled, and the process lives on', async () => {
  const { skillWith, ask, pidOf } = serverWith();
  holdTimers(MOST_SILENCE_MS);
  const pid = await pidOf();
  const run = skillWith().run(requestWith(data({ do: 'ignore' })));
  await pidOf();
  run.stop();
  expect(await ask({ do: 'tell' })).toMatchObject({ pid, canceled: [expect.any(String)] });
});

test('noise on stdout and stderr is passed over, and a ping is answered', async () => {
  const { ask, pidOf } = serverWith();
  expect((await ask({ do: 'babble' })).pid).toBe(await pidOf());
  expect(await ask({ do: 'ping' })).toEqual({ jsonrpc: '2.0', id: 7, result: {} });
});

test('a reply is found behind a progress bar that has no line end', async () => {
  const { ask } = serverWith();
  const bars = [
    { before: '\r 42%|████▏     | 42/100', times: 200 },
    { before: '\u001b[2K\u001b[1G\u001b[32m⠋\u001b[0m Loading', times: 200, after: '\u001b[K' },
    { before: '.', times: 3_000_000 },
    { before: '{"id":3,"done":0.5}\r', times: 300 },
    { before: 'epoch {"loss": 0.25} "', times: 41 },
    { before: '{"id":3}' },
  ];
  for (const bar of bars) {
    expect(await ask({ do: 'decorate', ...bar })).toEqual({ text: '"}{\\'.repeat(200) });
  }
});

test.each(['\n', '{}\n', '{"level":30}\n', '{"method":\n'])(
  'a flood of %j leaves the event loop to other accounts',
  async (junk) => {
    const { ask, pidOf } = serverWith();
    await pidOf(from('other'));
    // Counting the work between two turns of the event loop does not depend on the machine's speed.
    const { add } = Line.prototype;
    let [linesInTurn, mostLines] = [0, 0];
    const turns = setInterval(() => (linesInTurn = 0), 1);
    forThisTest({ close: () => clearInterval(turns) });
    jest.spyOn(Line.prototype, 'add').mockImplementation(function (...args) {
      mostLines = Math.max(mostLines, ++linesInTurn);
      return add.apply(this, args);
    });
    await ask({ do: 'flood', junk });
    for (let n = 0; n < 20; n++) await pidOf(from('other'));
    expect(mostLines).toBeGreaterThan(0);
    expect(mostLines).toBeLessThan(1000);
  },
);

test('content passes intact both ways', async () => {
  const value = parseJson(DELICATE_JSON);
  expect(stringifyJson(await serverWith().ask({ do: 'mirror', value }))).toBe(DELICATE_JSON);
});

test('a reply over replyBytes fails its own call only', async () => {
  const { run, ask } = serverWith({ shared: true });
  const [slow, tooLarge, large] = await Promise.all([
    run({ do: 'wait', ms: 300 }, from('other')),
    run({ do: 'large', bytes: 9_000_000 }),
    ask({ do: 'large', bytes: 900_000 }),
  ]);
  expect([slow.outcome, tooLarge.reason]).toEqual(['completed', "The skill's reply is too large."]);
  expect(large.text === 'é'.repeat(450_000)).toBe(true);
});

describe('a large reply', () => {
  function heldRoom() {
    let open;
    const opened = new Promise((resolve) => (open = resolve));
    const asked = [];
    function receive(bytes) {
      if (bytes < 20_000) return undefined;
      asked.push(bytes);
      return opened;
    }
    return { memory: { receive, read() {} }, asked, open };
  }

  test("is not read on from a caller's own server until there is memory", async () => {
    const { memory, asked, open } = heldRoom();
    const result = serverWith().run({ do: 'large', bytes: 900_000 }, { memory });
    await eventually(() => asked.length > 0);
    await sleep(100);
    expect(Math.max(...asked)).toBeLessThan(200_000);
    open();
    expect((await result).outcome).toBe('completed');
    expect(asked.at(-1)).toBeGreaterThan(900_000);
  });

  test('that waits for room holds up no other caller of a shared server', async () => {
    const { memory, asked, open } = heldRoom();
    const { run, skillWith } = serverWith({ shared: true });
    const result = run({ do: 'large', bytes: 900_000 }, { memory });
    await eventually(() => asked.length > 0);
    expect((await run({ do: 'tell' }, from('other'))).outcome).toBe('completed');
    expect(skillWith().inFlight).toBe(1);
    open();
    expect((await result).outcome).toBe('completed');
  });
});

test.each([
  [['no-such-program'], 'the command no-such-program cannot be started: ENOENT'],
  [['sh', '-c', 'echo no licence >&2; exit 2'], 'the server exited with 2\n    no licence'],
])('%j is unavailable, and an import says why', async (command, why) => {
  const { run, service } = serverWith({ command });
  expect((await run({ do: 'tell' })).outcome).toBe('unavailable');
  await expect(describeMcp(service)).rejects.toThrow(why);
});

test.each(['exit', 'ignore', 'freeze'])('an older server may %s at a probe', async (AT_PROBE) => {
  const { pidOf } = serverWith({ env: { AT_PROBE }, timeout: 14_000 });
  // Only the probe's shorter timeout may fire, however long the next process takes to start.
  holdTimers(14_000);
  expect(await pidOf(from('a'))).not.toBe(await pidOf(from('b')));
});

test.each([
  ['only the stateless revision', 'reject', 0],
  ['both revisions', 'serve', 0],
  ['both revisions, and a slow start', 'serve', 1200],
])('an official server with %s gets the stateless one', async (_name, legacy, startMs) => {
  const program = `
    import { McpServer } from '@modelcontextprotocol/server';
    import { serveStdio } from '@modelcontextprotocol/server/stdio';
    await new Promise((resolve) => setTimeout(resolve, ${startMs}));
    serveStdio(() => {
      const server = new McpServer({ name: 'modern', version: '1' });
      server.registerTool('act', {}, () => ({ content: [{ type: 'text', text: 'done' }] }));
      return server;
    }, { legacy: '${legacy}' });`;
  const { run, skillWith } = serverWith({
    command: [process.execPath, '--input-type=module', '-e', program],
    shared: true,
  });
  expect((await run({})).artifacts).toEqual([{ parts: [{ kind: 'text', text: 'done' }] }]);
  expect(await skillWith().probe(30_000)).toMatch(/^MCP 2026-07-28/);
});
