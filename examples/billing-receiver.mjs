// A webhook receiver that passes each charge and each refund to a billing system once.
// Subscribe it to the events `calls` and `change`.
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';

/** @typedef {{ id: string, account: string, due: string, at: string }} Charge */
/** @typedef {{ action?: string, target: string, account: string, at: string, after: { due: string } }} Change */
/** @typedef {{ type: 'calls', data: { items: Charge[] } } | { type: 'change', data: Change }} GatewayEvent */

const { HOOK_SECRET, BILLING_URL = '', PORT = '9100' } = process.env;
if (!HOOK_SECRET || !BILLING_URL) throw new Error('Set HOOK_SECRET and BILLING_URL.');
const webhook = new Webhook(HOOK_SECRET);

/** @type {(event: GatewayEvent) => Charge[]} */
function chargesIn({ type, data }) {
  if (type === 'calls') return data.items.filter(({ due }) => due !== '0');
  if (data.action !== 'call.refund' || data.after.due === '0') return [];
  return [{ ...data, id: `refund-${data.target}`, due: `-${data.after.due}` }];
}

/** @param {Charge} charge */
async function bill({ id, account, due, at }) {
  const reply = await fetch(BILLING_URL, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'idempotency-key': id },
    body: JSON.stringify({ customer: account, amount: due, time: at }),
  });
  await reply.arrayBuffer();
  if (!reply.ok) throw new Error(`Billing answered ${reply.status}.`);
}

createServer(async (request, response) => {
  let event;
  try {
    const headers = /** @type {Record<string, string>} */ (request.headers);
    event = /** @type {GatewayEvent} */ (webhook.verify(await buffer(request), headers));
  } catch {
    response.writeHead(401).end();
    return;
  }
  try {
    await Promise.all(chargesIn(event).map(bill));
    response.writeHead(204).end();
  } catch (error) {
    console.error(String(error));
    response.writeHead(503).end(); // The gateway sends the event again.
  }
}).listen(Number(PORT), '127.0.0.1');
