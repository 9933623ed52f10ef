import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { signCallerToken } from '../../dist/identity/tokens/local-tokens.js';

export async function startSkill() {
  const server = createServer((request, response) => {
    request.resume();
    response.writeHead(200, { 'content-type': 'application/json' }).end('{"answer":42}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

const CALLERS = 4;

/** Keeps calls going to the gateway. `take()` returns the durations of those since the last. */
export async function startTraffic(gateway, perSecond) {
  let durations = [];
  let isRunning = true;

  async function keepCalling(account) {
    const caller = { account, subject: account, plan: 'enterprise' };
    const token = await signCallerToken(gateway.secret, caller, 3_600_000);
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    for (let id = 0; isRunning; id++) {
      const pause = sleep((1000 * CALLERS) / perSecond);
      const parts = [{ kind: 'text', text: 'hello' }];
      const params = { message: { kind: 'message', role: 'user', messageId: `m${id}`, parts } };
      const body = JSON.stringify({ jsonrpc: '2.0', id, method: 'message/send', params });
      const started = performance.now();
      const response = await fetch(`${gateway.url}/api/v1/a2a`, { method: 'POST', headers, body });
      const reply = await response.json();
      if (reply.result?.status.state !== 'completed') {
        throw new Error(`A call did not complete: ${JSON.stringify(reply)}`);
      }
      durations.push(performance.now() - started);
      await pause;
    }
  }

  const callers = Array.from({ length: CALLERS }, (_, index) => keepCalling(`live-${index}`));
  return {
    take() {
      const taken = durations;
      durations = [];
      return taken;
    },
    async stop() {
      isRunning = false;
      await Promise.all(callers);
    },
  };
}
