import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { handWrittenSkill, skillSchema } from '../../src/catalog/file/skill-schema.js';
import { Upstream } from '../../src/upstreams/upstream.js';
import { UpstreamSkill } from '../../src/upstreams/upstream-skill.js';
import { startSkill } from '../support/mock-skill.js';
import { sleep } from '../support/servers.js';

export const TRACEPARENT = '00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01';

/** JSON that a careless step would change, written the way the gateway writes it. */
export const DELICATE_JSON =
  '{"id":9223372036854775807,"pi":3.14159265358979323846264,"odd":"\\u0000\\ud800é","__proto__":{"a":1}}';

export const text = (content) => [{ kind: 'text', text: content }];
export const data = (content) => [{ kind: 'data', data: content }];
export const completedWith = (parts) => ({ outcome: 'completed', artifacts: [{ parts }] });

const opened = [];
afterEach(async () => {
  jest.restoreAllMocks();
  for (const resource of opened.splice(0).reverse()) await resource.close();
});

/** Closes it when the test ends. */
export function forThisTest(resource) {
  opened.push(resource);
  return resource;
}

/**
 * Timers of this length that are set from now on fire only when the returned function is called.
 * So a timeout comes at the step that the test means, however slow the steps before it are.
 */
export function holdTimers(delayMs) {
  const [set, clear] = [setTimeout, clearTimeout];
  const held = new Map();
  jest.spyOn(globalThis, 'setTimeout').mockImplementation((run, delay, ...args) => {
    if (delay !== delayMs) return set(run, delay, ...args);
    const timer = set(() => {}, delay).unref();
    held.set(timer, () => run(...args));
    return timer;
  });
  jest.spyOn(globalThis, 'clearTimeout').mockImplementation((timer) => {
    held.delete(timer);
    clear(timer);
  });
  return () => {
    for (const [timer, run] of [...held]) if (held.delete(timer)) run();
  };
}

/** Stops performance.now() for the rest of the test, this many seconds ahead of where it is. */
export function stopClock(secondsAhead = 0) {
  const stoppedAt = performance.now() + secondsAhead * 1000;
  jest.spyOn(performance, 'now').mockReturnValue(stoppedAt);
}

/** `settings` are as in the configuration file. */
export function skillAt(url, { replyBytes = 1_000_000, ...settings } = {}) {
  const config = handWrittenSkill('the_skill', skillSchema.parse({ url, ...settings }));
  return new UpstreamSkill(forThisTest(new Upstream(config.service)), config, replyBytes);
}

/** A skill whose service answers with `route(call, response)`. */
export async function skillAnswering(route, settings) {
  const service = forThisTest(await startSkill({ route }));
  return { service, skill: skillAt(`${service.url}/route`, settings) };
}

export function requestWith(parts = text('hello'), { message, ...fields } = {}) {
  return {
    taskId: randomUUID(),
    contextId: 'context',
    account: { id: 'acme', plan: 'pro' },
    subject: 'user-17',
    client: null,
    message: { messageId: 'message', parts, ...message },
    traceparent: TRACEPARENT,
    memory: { receive() {}, read() {} },
    ...fields,
  };
}

export function call(skill, parts, fields) {
  return skill.run(requestWith(parts, fields)).result;
}

/** Starts a call whose pieces gather in `pieces`. */
export function stream(skill, parts) {
  const pieces = [];
  const run = skill.run(requestWith(parts), (piece) => pieces.push(piece));
  return { run, result: run.result, stop: () => run.stop(), pieces };
}

/** A run's result together with its bill. */
export async function billed(run) {
  const result = await run.result;
  return { ...result, ...run.bill(result.outcome) };
}

/** Services share this event loop. A timer alone can fire before it has looked at its sockets. */
export async function noticeClosedConnections() {
  await sleep(5);
  await nextTurn();
  await nextTurn();
}

export function openEvents(response) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  return (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
}
