import { randomUUID } from 'node:crypto';
import { messageTo, textParts } from '../../support/gateway.js';
import { inParallel, sleep } from '../../support/servers.js';

export function uniqueMessage(skillId) {
  const messageId = randomUUID();
  return messageTo(skillId, { messageId, parts: textParts(messageId.repeat(40)) });
}

/** Sends one message until it gets a task, as a careful client does. */
export async function sendUntilTask(gateway, caller, params) {
  const giveUpAt = Date.now() + 300_000;
  while (Date.now() < giveUpAt) {
    const reply = await gateway.rpc(caller, 'message/send', params).catch(() => null);
    if (reply?.result) return reply.result;
    if (reply) expect(reply.error).toMatchObject({ code: -32603, data: { retryAfter: 2 } });
    await sleep(250);
  }
  throw new Error('A message never got its task.');
}

/** Runs `step` over and over in several clients. `stop` resolves when each has ended its last. */
export function keepBusy(clients, step) {
  let isStopped = false;
  const done = inParallel(clients, async () => {
    while (!isStopped) await step();
  });
  done.catch(() => (isStopped = true));
  return {
    stop() {
      isStopped = true;
      return done;
    },
  };
}

export function expectNothingRanTwice(calls) {
  const messageIds = calls.map(({ body }) => body.message.messageId);
  expect(new Set(messageIds).size).toBe(messageIds.length);
}
