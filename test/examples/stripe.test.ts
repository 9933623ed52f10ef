import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { adminClient } from '../admin/support/admin-client.js';
import { Gateway } from '../support/gateway.js';
import { eventually, listen } from '../support/servers.js';
import { launch } from './example-service.js';

const Stripe = createRequire(resolve('examples/package.json'))('stripe');
const SECRET = 'whsec_for_this_test';

let gateway, admin, stripeServer, link, receiver, receiverUrl, stripe;
/** What the stand-in for Stripe holds. It awaits `beforeAnswer` once it has read them. */
const subscriptions = [];
let beforeAnswer;
/** How the link between the receiver and the gateway fails, and the unit that it reports. */
let fault, unit;
let lastId = 0;

async function listSubscriptions(request, response) {
  const { pathname, searchParams } = new URL(request.url, stripeServer.url);
  if (pathname !== '/v1/subscriptions') return response.writeHead(404).end('{}');
  const all = subscriptions.filter(({ customer }) => customer === searchParams.get('customer'));
  const start = all.findIndex(({ id }) => id === searchParams.get('starting_after')) + 1;
  // Pages of one make the SDK follow its cursor.
  const page = {
    object: 'list',
    data: all.slice(start, start + 1),
    has_more: start + 1 < all.length,
  };
  const body = JSON.stringify(page);
  await beforeAnswer?.();
  response.end(body);
}

async function forward(request, response) {
  if (fault === 'down') return response.destroy();
  const { method, url, headers } = request;
  const body = await text(request);
  const key = { token: headers.authorization.replace('Bearer ', '') };
  const path = url.replace('/admin/v1', '');
  const reply = await gateway.admin(key, method, path, body ? JSON.parse(body) : undefined);
  if (fault === 'loses replies' && method !== 'GET') return response.destroy();
  response.writeHead(reply.status).end(JSON.stringify({ ...reply.body, ...(unit && { unit }) }));
}

beforeAll(async () => {
  const plan = { default: '100/hour', total: '1 USD/month' };
  gateway = await Gateway.start({
    unit: 'USD',
    plans: { free: plan, basic: plan, pro: plan },
    defaultPlan: 'free',
    skills: { echo: { url: 'http://127.0.0.1:9/unused', cost: '1' } },
  });
  admin = await adminClient(gateway, 'admin');
  [stripeServer, link] = await Promise.all([listen(listSubscriptions), listen(forward)]);
  const loopback = { protocol: 'http', host: '127.0.0.1', port: stripeServer.port };
  stripe = new Stripe('sk_test_unused', { ...loopback, telemetry: false });
  receiver = launch('stripe/receiver.mjs', {
    STRIPE_API_KEY: 'sk_test_unused',
    STRIPE_API_URL: stripeServer.url,
    STRIPE_WEBHOOK_SECRET: SECRET,
    OSTIARY_ADMIN_URL: link.url,
    OSTIARY_TOKEN: (await admin.post('/keys', { account: 'stripe', role: 'billing' })).key,
    RECEIVER_PORT: '0',
  });
  receiverUrl = `http://127.0.0.1:${(await receiver.printed(/on port (\d+)/))[1]}`;
});

afterEach(() => {
  fault = unit = beforeAnswer = undefined;
});

afterAll(async () => {
  await receiver?.stop();
  await Promise.all([gateway?.destroy(), stripeServer?.close(), link?.close()]);
});

const eventOf = (type, object) => JSON.stringify({ id: `evt_${++lastId}`, type, data: { object } });

async function deliver(payload, signing = {}) {
  const signature = stripe.webhooks.generateTestHeaderString({
    payload,
    secret: SECRET,
    ...signing,
  });
  const headers = { 'stripe-signature': signature };
  const response = await fetch(receiverUrl, { method: 'POST', headers, body: payload });
  await response.text();
  return response.status;
}

async function deliverAll(...events) {
  for (const event of events) expect(await deliver(event)).toBe(200);
}

describe('a Checkout', () => {
  const session = (account, fields = {}) => ({
    id: `cs_test_${String(++lastId).padStart(58, 'a')}`,
    mode: 'payment',
    payment_status: 'paid',
    currency: 'usd',
    amount_subtotal: 1999,
    amount_total: 2399,
    metadata: { ostiary_account: account },
    ...fields,
  });
  const completed = (object) => eventOf('checkout.session.completed', object);
  async function balanceOf(account) {
    const { body } = await admin.request('GET', `/accounts/${encodeURIComponent(account)}/credits`);
    return body.balance ?? '0';
  }

  test('adds its price before tax, once, however often it is told', async () => {
    const event = completed(session('shop/1'));
    expect(await Promise.all([deliver(event), deliver(event)])).toEqual([200, 200]);
    await deliverAll(event, completed(session('shop/1', { amount_subtotal: 1 })));
    expect(await balanceOf('shop/1')).toBe('20');
  });

  test('adds nothing until a delayed payment arrives, in whichever order that is told', async () => {
    const [late, early, failed] = ['late', 'early', 'failed'].map((account) => session(account));
    const unpaid = (object) => ({ ...object, payment_status: 'unpaid' });
    const succeeded = (object) => eventOf('checkout.session.async_payment_succeeded', object);
    await deliverAll(succeeded(early), ...[late, early, failed].map(unpaid).map(completed));
    expect(await balanceOf('late')).toBe('0');
    await deliverAll(
      succeeded(late),
      eventOf('checkout.session.async_payment_failed', unpaid(failed)),
    );
    const balances = await Promise.all(['late', 'early', 'failed'].map(balanceOf));
    expect(balances).toEqual(['19.99', '19.99', '0']);
  });

  test('adds nothing for a subscription, or for a sale of something else', async () => {
    await deliverAll(
      completed(session('other', { mode: 'subscription' })),
      completed(session('other', { metadata: {}, client_reference_id: 'other' })),
    );
    expect(await balanceOf('other')).toBe('0');
  });

  test.each([
    ['JPY', '500'],
    ['ISK', '5'],
    ['KWD', '0.5'],
  ])('reads 500 of the smallest unit of %s as %s', async (currency, balance) => {
    unit = currency;
    const paid = { currency: currency.toLowerCase(), amount_subtotal: 500 };
    await deliverAll(completed(session(currency, paid)));
    expect(await balanceOf(currency)).toBe(balance);
  });

  test('is accepted, and adds nothing, if its price is 0', async () => {
    expect(await deliver(completed(session('gratis', { amount_subtotal: 0 })))).toBe(200);
    expect(await balanceOf('gratis')).toBe('0');
  });

  test('in another currency fails, unless it says what it buys', async () => {
    const yen = session('abroad', { currency: 'jpy' });
    expect(await deliver(completed(yen))).toBe(500);
    await receiver.printed(/The payment is in jpy, but the gateway counts USD/);
    await deliverAll(completed({ ...yen, metadata: { ...yen.metadata, ostiary_credits: '13' } }));
    expect(await balanceOf('abroad')).toBe('13');
  });

  test('is asked for again while the gateway is down or its reply is lost', async () => {
    const event = completed(session('patient'));
    for (fault of ['down', 'loses replies']) expect(await deliver(event)).toBe(500);
    fault = undefined;
    await deliverAll(event);
    expect(await balanceOf('patient')).toBe('19.99');
  });

  test('is refused with a wrong or an old signature, or if it is too large', async () => {
    const event = completed(session('unsigned'));
    expect(await deliver(event, { secret: 'whsec_another' })).toBe(400);
    expect(await deliver(event, { timestamp: Math.floor(Date.now() / 1000) - 3600 })).toBe(400);
    expect(await deliver(event + ' '.repeat(1024 * 1024))).toBe(400);
    expect(await balanceOf('unsigned')).toBe('0');
  });
});

describe('a subscription', () => {
  /** Returns the function that gives it a status at Stripe, and makes the event of that. */
  function subscribe(account, plan, day = 1) {
    const subscription = {
      id: `sub_${++lastId}`,
      created: lastId,
      customer: `cus_${account}`,
      billing_cycle_anchor: Date.UTC(2027, 0, day) / 1000,
      metadata: { ostiary_account: account },
      items: { data: [{ price: { metadata: { ostiary_plan: plan } } }] },
    };
    subscriptions.unshift(subscription);
    return (change, status) =>
      eventOf(`customer.subscription.${change}`, Object.assign(subscription, { status }));
  }
  const planOf = async (account) => (await admin.get(`/accounts/${account}`)).plan;

  test('gives its plan and its renewal day for as long as it is paid for', async () => {
    const becomes = subscribe('steady', 'pro', 17);
    const plans = [];
    for (const status of ['trialing', 'past_due', 'unpaid', 'active', 'canceled']) {
      await deliverAll(becomes('updated', status));
      plans.push(await planOf('steady'));
    }
    expect(plans).toEqual(['pro', 'pro', 'free', 'pro', 'free']);
    expect((await admin.get('/accounts/steady')).renewsOn).toBe(17);
  });

  test('that has ended is not brought back by its earlier events', async () => {
    const becomes = subscribe('gone', 'pro');
    const created = becomes('created', 'active');
    await deliverAll(created);
    await deliverAll(becomes('deleted', 'canceled'), created);
    expect(await planOf('gone')).toBe('free');
  });

  test('that ends after a newer one began leaves the newer plan', async () => {
    const older = subscribe('mover', 'basic');
    const began = older('created', 'active');
    await deliverAll(began);
    await deliverAll(subscribe('mover', 'pro')('created', 'active'), began);
    expect(await planOf('mover')).toBe('pro');
    await deliverAll(older('deleted', 'canceled'));
    expect(await planOf('mover')).toBe('pro');
  });

  test('ends even if an earlier event is still waiting for Stripe', async () => {
    const becomes = subscribe('quick', 'pro');
    let answer;
    beforeAnswer = () => new Promise((resolve) => (answer = resolve));
    const first = deliver(becomes('created', 'active'));
    await eventually(() => answer);
    beforeAnswer = undefined;
    const second = deliver(becomes('deleted', 'canceled'));
    // Another account's event goes the whole way meanwhile.
    await deliverAll(subscribe('bystander', 'pro')('created', 'active'));
    answer();
    expect(await Promise.all([first, second])).toEqual([200, 200]);
    expect(await planOf('quick')).toBe('free');
  });

  test("leaves an admin's plan alone when it renews, or if it was never paid for", async () => {
    await admin.patch('/accounts/friend', { plan: 'pro' });
    await deliverAll(subscribe('friend', 'basic')('created', 'incomplete'));
    const becomes = subscribe('trial', 'basic');
    await deliverAll(becomes('created', 'active'));
    await admin.patch('/accounts/trial', { plan: 'pro', planUntil: '7d' });
    await deliverAll(becomes('updated', 'active'));
    expect([await planOf('friend'), await planOf('trial')]).toEqual(['pro', 'pro']);
  });

  test('is asked for again while the gateway is down, or lacks its plan', async () => {
    const event = subscribe('waiting', 'pro')('created', 'active');
    fault = 'down';
    expect(await deliver(event)).toBe(500);
    fault = undefined;
    await deliverAll(event);
    expect(await planOf('waiting')).toBe('pro');
    expect(await deliver(subscribe('waiting', 'gold')('created', 'active'))).toBe(500);
  });
});
