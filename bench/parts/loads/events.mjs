import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { compare, WARM_UP_CALLS } from '../../support/measure.mjs';
import { query } from '../../support/postgres.mjs';
import { median, whole, withSpread } from '../../support/report.mjs';
import { REQUESTS } from '../../support/wrk.mjs';

const LEAST = 0.85;

/** Accepts every event, and notes how long after its admission each batch's first call came. */
async function startReceiver() {
  const receiver = { calls: 0, lagsMs: [] };
  const server = createServer(async (request, response) => {
    const { items = [] } = (await json(request)).data;
    receiver.calls += items.length;
    if (items[0]) receiver.lagsMs.push(Date.now() - Date.parse(items[0].at));
    response.writeHead(204).end();
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}` });
}

async function requireAllDelivered(receiver, { databaseUrl }) {
  const [{ n }] = await query(databaseUrl, 'SELECT count(*)::int AS n FROM calls');
  for (let tries = 0; receiver.calls < n && tries < 300; tries++) await sleep(100);
  if (receiver.calls !== n) throw new Error(`${n} calls were made, and ${receiver.calls} sent`);
}

/** The standard load, with every call sent to a webhook whose receiver shares the cores. */
export async function events(stage, options) {
  const receiver = await startReceiver();
  const secret = `whsec_${randomBytes(32).toString('base64')}`;
  const withWebhook = (database, events) =>
    stage.startGateway(database, { webhooks: [{ url: receiver.url, secret, events }] });
  // Events go out in bursts, and a measurement must hold several.
  const load = {
    request: REQUESTS.base(),
    warmUpCalls: WARM_UP_CALLS,
    seconds: 2 * options.seconds,
  };
  const contenders = {
    standard: { ...load, name: 'No webhook', server: await stage.startGateway('no_webhook') },
    calls: { ...load, name: 'A calls webhook', server: await withWebhook('calls', 'calls') },
    thresholds: {
      ...load,
      name: 'A quota.threshold webhook',
      server: await withWebhook('thresholds', 'quota.threshold'),
    },
  };
  const figures = await compare(stage, contenders, options);
  await requireAllDelivered(receiver, contenders.calls.server);
  await Promise.all(Object.values(contenders).map(({ server }) => server.stop()));

  const rows = Object.entries(contenders).map(([key, { name }]) => {
    const ratio = median(figures(key, 'rate')) / median(figures('standard', 'rate'));
    const cpu = ['serverUs', 'databaseUs'].map((side) => whole(median(figures(key, side))));
    return {
      name,
      measured: withSpread(figures(key, 'rate'), 'calls/s'),
      compared: `${ratio.toFixed(2)}×; CPU ${cpu[0]} µs, and ${cpu[1]} µs in PostgreSQL`,
      ...(key === 'calls' && { target: `≥ ${LEAST}×`, isMet: ratio >= LEAST }),
    };
  });
  return [
    ...rows,
    { name: 'From a call to its event', measured: withSpread(receiver.lagsMs, 'ms') },
  ];
}
