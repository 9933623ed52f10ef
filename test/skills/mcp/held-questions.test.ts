// The bounds on calls that a server holds open while it waits for its caller's answer.

import { resolve } from 'node:path';
import { PassThrough } from 'node:stream';
import { LONGEST_WAIT_MS } from '../../../src/calls/deadlines.js';
import { HeldCalls } from '../../../src/calls/elicitation/held-calls.js';
import { LiveTask } from '../../../src/calls/live-task.js';
import { Runner } from '../../../src/calls/runner.js';
import { WaitingTasks } from '../../../src/calls/waiting-tasks.js';
import { handWrittenSkill, skillSchema } from '../../../src/catalog/file/skill-schema.js';
import { MEMORY, RequestMemory } from '../../../src/platform/memory/request-memory.js';
import { Upstream } from '../../../src/upstreams/upstream.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { messageOfResponse } from '../../../src/wire/mcp/elicitation.js';
import { eventually } from '../../support/servers.js';
import { billed, call, data, forThisTest, holdTimers, requestWith } from '../harness.js';

const SERVER = [process.execPath, resolve('test/support/upstreams/stdio-server.mjs')];
const ELICIT = data({ do: 'elicit' });

function askingSkill(keys = {}) {
  const keysOfSkill = skillSchema.parse({ url: 'http://unused', protocol: 'mcp', tool: 'act' });
  const config = handWrittenSkill('stdio', keysOfSkill);
  const service = { ...config.service, url: 'stdio:', command: SERVER, ...keys };
  const upstream = forThisTest(new Upstream(service));
  return new UpstreamSkill(upstream, { ...config, url: 'stdio:', service }, 1_000_000);
}

const from = (id, subject = id) => ({ account: { id, plan: null }, subject });

/** Resolves once the call has ended, or waits for an answer, which `answer` then gives. */
function ask(skill, caller) {
  return new Promise((resolve) => {
    const onQuestion = () => new Promise((answer) => resolve({ run, answer }));
    const elicitation = { modes: ['form'], ask: onQuestion };
    const run = skill.run(requestWith(ELICIT, { ...caller, elicitation }));
    void run.result.then(() => resolve({ run }));
  });
}

function callerWithMemory() {
  const response = new PassThrough();
  forThisTest({ close: () => response.destroy() });
  const memory = new RequestMemory('acme', 0, response);
  return {
    identity: { account: 'acme' },
    entitlement: { plan: null },
    memory,
    elicitation: { modes: ['form'] },
  };
}

const taskWith = (message) => ({
  id: 'task',
  contextId: 'context',
  state: 'working',
  call: { id: 'call', at: 0 },
  turns: [{ message, artifacts: [] }],
});

test('an account may have 100 questions waiting, whatever other accounts have', async () => {
  const skill = askingSkill();
  const waiting = [];
  while (waiting.length < 100) waiting.push(await ask(skill, from('crowd')));
  expect([waiting.every(({ answer }) => answer), skill.inFlight]).toEqual([true, 0]);

  const { run } = await ask(skill, from('crowd'));
  const reason = expect.stringMatching(/Too many questions are waiting/);
  expect(await billed(run)).toMatchObject({ outcome: 'failed', reason, billable: false });
  expect(await ask(skill, from('other'))).toHaveProperty('answer');
  waiting[0].run.stop();
  expect(await ask(skill, from('crowd', 'colleague'))).toHaveProperty('answer');
});

test('a new account replaces a process that only waits, of the account with the most', async () => {
  const skill = askingSkill({ maxInFlight: 6 });
  const waiting = [];
  for (const [subject, account] of ['few', 'few', 'most', 'most', 'most', 'one'].entries()) {
    waiting.push(await ask(skill, from(account, `${subject}`)));
  }
  expect((await call(skill, data({ do: 'tell' }), from('new'))).outcome).toBe('completed');

  for (const { answer } of waiting) answer({ action: 'accept' });
  const bills = await Promise.all(waiting.map(({ run }) => billed(run)));
  expect(bills.map(({ billable }) => billable)).toEqual([true, true, false, true, true, true]);
});

test('a question that is not answered in 10 minutes cancels its call, which is billed', async () => {
  const letLapse = holdTimers(LONGEST_WAIT_MS);
  const changedAmong = jest.fn(async () => []);
  const ledger = { askWhileRunning: async () => 1 };
  const heldCalls = new HeldCalls(ledger, undefined, new WaitingTasks({ changedAmong }));
  const settle = jest.fn(async (_call, _live, task, { outcome }) => ({ task, outcome }));
  const unwatch = jest.fn();
  const watcher = { watch: () => unwatch };
  const runner = new Runner({ settle }, watcher, { reached() {} }, heldCalls, { finished() {} });

  const caller = callerWithMemory();
  const attempt = { id: 'call', account: 'acme', subject: 'user', lifetimeMs: 60_000 };
  const trace = { startSkill() {}, endSkill() {} };
  const live = new LiveTask(taskWith({ messageId: 'first', parts: ELICIT }), false, caller.memory);
  const running = runner.run({ caller, attempt, trace }, askingSkill(), live);
  await eventually(() => changedAmong.mock.calls.length > 0);
  expect(settle).not.toHaveBeenCalled();

  letLapse();
  await running;
  const [, , task, ending] = settle.mock.calls[0];
  expect([task.state, ending.outcome, ending.billable]).toEqual(['canceled', 'canceled', true]);
  expect(unwatch).toHaveBeenCalled();
});

test('a large answer keeps no permit that replies need, while its call goes on', async () => {
  const caller = callerWithMemory();
  const response = { action: 'accept', content: { essay: 'a'.repeat(100_000) } };
  const task = taskWith(messageOfResponse('answer', response));
  // As TaskTable reads a task that is far heavier parsed than as text.
  async function findStored({ memory }) {
    await memory.receive(100_000);
    return memory.workOn(1_000_000, () => task);
  }
  const waiting = new WaitingTasks({ changedAmong: async (waits) => waits });
  const heldCalls = new HeldCalls(undefined, { findStored }, waiting);

  const answered = await heldCalls.answerTo(caller, task, new AbortController().signal);
  expect(answered.response).toEqual(response);
  expect([MEMORY.received.used, MEMORY.parsed.used]).toEqual([0, 0]);
  expect(MEMORY.requests.used).toBeGreaterThan(100_000);
});
