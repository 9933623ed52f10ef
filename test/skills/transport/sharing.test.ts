import fc from 'fast-check';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { fileSchema } from '../../../src/catalog/file/file-schema.js';
import { FAILURES_TO_OPEN, Slots } from '../../../src/upstreams/transport/capacity.js';
import { NOTIFICATION_LIMITS, notify } from '../../../src/upstreams/transport/exchange.js';
import { inputChecker } from '../../../src/upstreams/input.js';
import { MAX_SESSIONS } from '../../../src/upstreams/mcp/http-sessions.js';
import { Upstreams } from '../../../src/upstreams/upstreams.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { answer, startSkill } from '../../support/mock-skill.js';
import { eventually, inParallel } from '../../support/servers.js';
import { startMcpServer } from '../../support/upstreams/mcp-server.js';
import {
  call,
  completedWith,
  data,
  forThisTest,
  holdTimers,
  requestWith,
  skillAt,
  stopClock,
  text,
} from '../harness.js';
import { rpcResult, scriptedMcpServer } from '../scripted-rpc.js';

const from = (id, subject = 'user-17') => ({ account: { id, plan: null }, subject });

function takeAll(slots, account) {
  let taken = 0;
  for (; slots.hasRoomFor(account); taken++) slots.take(account);
  return taken;
}

describe('slots', () => {
  test('one account takes all of a few, and three quarters of many', () => {
    const sizes = [1, 16, 32, 33, 40, 64, 256];
    expect(sizes.map((size) => takeAll(new Slots(size), 'a'))).toEqual([
      1, 16, 32, 32, 32, 48, 192,
    ]);
  });

  test('eight greedy accounts leave one for a ninth, in whatever order they come', () => {
    const turns = fc.array(fc.tuple(fc.nat(7), fc.nat(100)), { maxLength: 30 });
    const property = fc.property(turns, (bursts) => {
      const slots = new Slots(256);
      for (const [account, calls] of bursts) {
        for (let n = 0; n < calls && slots.hasRoomFor(`${account}`); n++) slots.take(`${account}`);
      }
      for (let account = 0; account < 8; account++) takeAll(slots, `${account}`);
      expect(slots.hasRoomFor('ninth')).toBe(true);
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test("an account's slow calls leave room for another's, and give their slots back", async () => {
    const service = forThisTest(await startSkill());
    const skill = skillAt(`${service.url}/hang`, { maxInFlight: '48' });
    const start = (account) => skill.run(requestWith(undefined, from(account)));
    const runs = Array.from({ length: 48 }, () => start('greedy'));
    const detail = "the account's share of maxInFlight (48) is reached";
    expect(await runs[36].result).toMatchObject({ outcome: 'unavailable', detail });
    runs.push(start('other'));
    await eventually(() => service.callsBy({ account: 'other' }).length === 1);
    expect(skill.inFlight).toBe(37);
    for (const run of runs) run.stop();
    expect(takeAll(skill.upstream.slots, 'greedy')).toBe(36);
  });
});

test('a new snapshot keeps an upstream unless its settings differ', async () => {
  const service = forThisTest(await startSkill());
  const upstreams = forThisTest(new Upstreams(undefined));
  const skillWith = (keys, replyBytes?) => {
    const skills = { one: { url: `${service.url}/echo`, ...keys } };
    const plans = { pro: { default: 'unlimited' } };
    const file = fileSchema.parse({ plans, skills, limits: { replyBytes } });
    return upstreams.skillsOf({ ...file, publicUrl: '' }).get('one');
  };
  const [first, stricter] = [skillWith({}), skillWith({ description: 'New.' }, '5')];
  const run = first.run(requestWith());
  expect([stricter.inFlight, skillWith({ maxInFlight: '3' }).inFlight]).toEqual([1, 0]);
  expect((await run.result).outcome).toBe('completed');
  expect(await call(stricter)).toMatchObject({ reason: "The skill's reply is too large." });
});

test("the tools of one upstream share a caller's session", async () => {
  const server = forThisTest(await startMcpServer('1.x with sessions'));
  const shout = skillAt(server.url, { protocol: 'mcp', tool: 'shout' });
  const add = new UpstreamSkill(shout.upstream, { ...shout.config, tool: 'add' }, 1000);
  expect(await call(shout, text('pax'))).toEqual(completedWith(text('PAX')));
  expect((await call(add, data({ a: 1, b: 2 }))).outcome).toBe('completed');
  expect(server.sessions.size).toBe(1);
});

test("an account's many subjects evict only its own sessions", async () => {
  const { skill, calls } = await scriptedMcpServer((request, response) => {
    answer(response, rpcResult(request, { content: [] }));
  });
  const sessionOf = async (caller) => {
    await call(skill, undefined, caller);
    return calls.at(-1).headers['mcp-session-id'];
  };
  const callers = [from('other'), from('crowd', 'first')];
  const before = [await sessionOf(callers[0]), await sessionOf(callers[1])];
  for (let opened = 0; opened < MAX_SESSIONS; opened += 20) {
    await inParallel(20, (n) => call(skill, undefined, from('crowd', `${opened + n}`)));
  }
  expect(await sessionOf(callers[0])).toBe(before[0]);
  expect(await sessionOf(callers[1])).not.toBe(before[1]);
});

test("an account's unanswered notifications leave room for another's", async () => {
  const service = forThisTest(await startSkill());
  const { connections } = skillAt(service.url).upstream;
  const timeOut = holdTimers(NOTIFICATION_LIMITS.timeoutMs);
  // Counted and never sent, which saves opening that many sockets.
  const dispatch = jest.spyOn(connections.pool, 'dispatch').mockReturnValue(true);
  const notifyAs = (account) =>
    notify(connections, { account, headers: {} }, { method: 'POST', path: '/hang', headers: {} });
  for (let sent = 0; sent < 3000; sent++) notifyAs('greedy');
  expect(dispatch).toHaveBeenCalledTimes(1536);
  notifyAs('other');
  expect(dispatch).toHaveBeenCalledTimes(1537);
  timeOut();
});

// The system queues two connections for this listener, and leaves the rest unanswered.
const STUCK_LISTENER = `
  const server = require('node:net').createServer();
  server.listen({ host: '127.0.0.1', port: 0, backlog: 1 }, () => {
    require('node:worker_threads').parentPort.postMessage(server.address().port);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000);
  });`;

test('a burst that overflows the backlog times out connecting, and opens no circuit', async () => {
  const worker = new Worker(STUCK_LISTENER, { eval: true });
  const [port] = await once(worker, 'message');
  forThisTest({ close: () => worker.terminate() });
  const skill = skillAt(`http://127.0.0.1:${port}`, { timeout: '1h' });
  const runs = Array.from({ length: 4 * FAILURES_TO_OPEN }, () => skill.run(requestWith()));
  const results = [];
  for (const { result } of runs) void result.then((each) => results.push(each));
  await eventually(() => results.length >= 2 * FAILURES_TO_OPEN);
  const detail = 'no connection: UND_ERR_CONNECT_TIMEOUT';
  for (const result of results) expect(result).toMatchObject({ outcome: 'unavailable', detail });
  expect(skill.isCircuitOpen).toBe(false);
  for (const run of runs) run.stop();
});

const branch = { type: 'array', items: { $ref: '#/$defs/tree' } };
const nested = (depth) => (depth === 0 ? 'leaf' : [nested(depth - 1)]);

test.each([
  ['a pattern', { pattern: '^(a+)+$' }, 'a', `${'a'.repeat(60)}!`],
  ['recursion', { $ref: '#/$defs/tree' }, [], nested(50)],
])(
  'input that makes %s slow is refused, and its sender alone waits',
  (account, value, good, bad) => {
    const $defs = { tree: { anyOf: [branch, branch] } };
    const check = inputChecker({ type: 'object', properties: { value }, $defs });
    stopClock();
    const refusals = Array.from({ length: 10 }, () => {
      try {
        return check(data({ value: bad }), account);
      } catch (error) {
        return error;
      }
    });
    const detail = expect.stringContaining('takes over 250 ms');
    expect(refusals[0]).toMatchObject({ kind: 'invalidParams', detail });
    expect(refusals.at(-1)).toMatchObject({ kind: 'internal', retryAfter: 2 });
    expect(() => check(data({ value: good }), 'other')).not.toThrow();
  },
);
