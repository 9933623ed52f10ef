import { FAILURES_TO_OPEN } from '../../../src/upstreams/transport/capacity.js';
import { answer, startSkill } from '../../support/mock-skill.js';
import { eventually, freePort, inParallel, listen } from '../../support/servers.js';
import {
  call,
  forThisTest,
  holdTimers,
  noticeClosedConnections,
  requestWith,
  skillAnswering,
  skillAt,
  stopClock,
} from '../harness.js';

const PROTOCOLS = [
  { protocol: 'http' },
  { protocol: 'rest', method: 'GET' },
  { protocol: 'a2a' },
  { protocol: 'mcp', tool: 'shout' },
];

test('a hanging skill fills its own slots only, and stopping frees them', async () => {
  const service = forThisTest(await startSkill());
  const hanging = skillAt(`${service.url}/hang`, { maxInFlight: '3' });
  const runs = [1, 2, 3].map(() => hanging.run(requestWith()));
  await eventually(() => service.calls.length === 3);

  expect((await call(hanging)).outcome).toBe('unavailable');
  expect((await call(skillAt(`${service.url}/echo`))).outcome).toBe('completed');

  for (const run of [...runs, ...runs]) run.stop();
  for (const run of runs) expect((await run.result).outcome).toBe('failed');
  await eventually(() => service.calls.every(({ closed }) => closed));
  expect([hanging.inFlight, service.calls.length]).toEqual([0, 4]);
});

test('a timeout closes the request', async () => {
  const timeOut = holdTimers(45_000);
  const { skill, service } = await skillAnswering(() => {}, { timeout: '45s' });
  const result = call(skill);
  await eventually(() => service.calls.length === 1);
  timeOut();
  const reason = 'The skill did not answer in time.';
  expect(await result).toMatchObject({ outcome: 'failed', reason });
  await eventually(() => service.calls[0].closed);
  expect(skill.inFlight).toBe(0);
});

test('a call stopped before it has a connection is never sent', async () => {
  const { skill, service } = await skillAnswering((_call, response) => answer(response, {}));
  const run = skill.run(requestWith());
  run.stop();
  expect((await run.result).outcome).toBe('unavailable');
  await call(skill, undefined, { taskId: 'later' });
  expect(service.calls.map(({ body }) => body.taskId)).toEqual(['later']);
});

test.each(PROTOCOLS.slice(0, 2))('$protocol: a reset is not sent again', async (settings) => {
  const { skill, service } = await skillAnswering((_call, response) => {
    if (service.calls.length % 2 === 1) answer(response, {});
    else response.socket.resetAndDestroy();
  }, settings);
  for (let round = 0; round < 2 * FAILURES_TO_OPEN; round++) {
    expect((await call(skill)).outcome).toBe('completed');
    expect((await call(skill)).outcome).toBe('failed');
  }
  expect([service.calls.length, skill.inFlight]).toEqual([4 * FAILURES_TO_OPEN, 0]);
});

test('idle connections that the service closed are replaced', async () => {
  const { skill, service } = await skillAnswering((_call, response) => answer(response, {}));
  for (let round = 0; round < 5; round++) {
    const results = await inParallel(4, () => call(skill));
    expect(results.map(({ outcome }) => outcome)).toEqual(Array(4).fill('completed'));
    service.server.closeIdleConnections();
    await noticeClosedConnections();
  }
  expect(service.calls).toHaveLength(20);
});

test('the circuit opens after failures to connect, and closes by itself', async () => {
  const port = await freePort();
  const skill = skillAt(`http://127.0.0.1:${port}`);
  stopClock();
  for (let failures = 0; failures < FAILURES_TO_OPEN; failures++) {
    expect(skill.isCircuitOpen).toBe(false);
    expect((await call(skill)).detail).toBe('no connection: ECONNREFUSED');
  }
  const refusal = await call(skill);
  expect(refusal).toMatchObject({ outcome: 'unavailable', detail: 'the circuit is open' });

  forThisTest(await listen((_request, response) => answer(response, {}), port));
  stopClock(2);
  expect((await call(skill)).outcome).toBe('completed');
  expect([skill.isCircuitOpen, skill.inFlight]).toEqual([false, 0]);
});

test.each([
  ['errors', (_call, response) => answer(response, {}, 500)],
  ['resets', (_call, response) => response.socket.resetAndDestroy()],
  ['timeouts', () => {}],
])('%s, which input can cause, leave the circuit closed', async (name, route) => {
  const timeOut = holdTimers(45_000);
  const { skill, service } = await skillAnswering(route, { timeout: '45s' });
  const calls = inParallel(2 * FAILURES_TO_OPEN, () => call(skill));
  await eventually(() => service.calls.length === 2 * FAILURES_TO_OPEN);
  if (name === 'timeouts') timeOut();
  const results = await calls;
  expect(new Set(results.map(({ outcome }) => outcome))).toEqual(new Set(['failed']));
  expect(skill.isCircuitOpen).toBe(false);
});

test('a failed TLS handshake sent nothing', async () => {
  const service = forThisTest(await startSkill());
  const result = await call(skillAt(`https://127.0.0.1:${service.port}/echo`));
  expect(result.outcome).toBe('unavailable');
});

describe.each(PROTOCOLS)('$protocol', (settings) => {
  test('a service that is down is unavailable, and its address stays private', async () => {
    const port = await freePort();
    const { outcome, reason } = await call(skillAt(`http://127.0.0.1:${port}`, settings));
    expect(outcome).toBe('unavailable');
    expect(reason).not.toContain(String(port));
  });

  test('no redirect is followed', async () => {
    const elsewhere = forThisTest(await startSkill());
    const { skill } = await skillAnswering((_call, response) => {
      response.writeHead(307, { location: `${elsewhere.url}/echo` }).end();
    }, settings);
    expect((await call(skill)).detail).toContain('redirects are not followed');
    expect(elsewhere.calls).toEqual([]);
  });
});
