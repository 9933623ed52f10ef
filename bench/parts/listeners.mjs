import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { whole } from '../support/report.mjs';
import { cpuMicroseconds, residentMegabytes } from '../support/usage.mjs';

const LISTENERS = 5000;
const IDLE_SECONDS = 25;
const SUBSCRIBE = JSON.stringify({
  jsonrpc: '2.0',
  id: 1,
  method: 'subscriptions/listen',
  params: {
    notifications: { toolsListChanged: true },
    _meta: {
      'io.modelcontextprotocol/protocolVersion': '2026-07-28',
      'io.modelcontextprotocol/clientCapabilities': {},
    },
  },
});

/** Resolves, once the stream is open, to a promise of all that it will carry. */
async function listen(url, token, isStateless) {
  const headers = {
    authorization: `Bearer ${token}`,
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': isStateless ? '2026-07-28' : '2025-11-25',
    ...(isStateless && {
      'content-type': 'application/json',
      'mcp-method': 'subscriptions/listen',
    }),
  };
  const sent = request(`${url}/mcp`, { method: isStateless ? 'POST' : 'GET', headers });
  const [response] = await once(sent.end(isStateless ? SUBSCRIBE : undefined), 'response');
  return { received: response.toArray().then((chunks) => chunks.join('')) };
}

/** Holds idle streams of change notices open, half of them in each revision of MCP. */
export async function listeners(stage) {
  const gateway = await stage.startGateway('listeners');
  // A new gateway frees the garbage of its start, which would hide some of the growth.
  await sleep(IDLE_SECONDS * 1000);
  const before = residentMegabytes(gateway.pid);

  const opened = [];
  for (let account = 0; opened.length < LISTENERS; account++) {
    const token = await stage.issuer.token(`listener-${account}`, 'roomy');
    const batch = Array.from({ length: 10 }, (_, n) => listen(gateway.url, token, n % 2 === 0));
    opened.push(...(await Promise.all(batch)));
  }
  const cpuBefore = cpuMicroseconds(gateway.pid);
  let peak = 0;
  for (let second = 0; second < IDLE_SECONDS; second++) {
    await sleep(1000);
    peak = Math.max(peak, residentMegabytes(gateway.pid));
  }
  const cpuPercent = (cpuMicroseconds(gateway.pid) - cpuBefore) / IDLE_SECONDS / 10_000;

  await gateway.stop();
  const texts = await Promise.all(opened.map(({ received }) => received));
  const alive = texts.filter((text) => text.includes(': keep-alive')).length;
  return [
    {
      name: `${whole(LISTENERS)} idle listeners`,
      measured: `${whole(peak - before)} MB more at most, ${whole(cpuPercent)}% of a core`,
      compared: `${whole(before)} MB without; ${whole(alive)} got heartbeats`,
      target: '< 100 MB',
      isMet: peak - before < 100 && alive === LISTENERS,
    },
  ];
}
