// Turns Stripe's events into credits and plans. It stores nothing: an event that it cannot apply
// gets HTTP 500, so Stripe sends it again, and applying an event twice changes nothing.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import Stripe from 'stripe';
import { z } from 'zod';
import { messageOf, runCommand, SetupError } from '../setup-error.mjs';
import { addCredits } from './credits.mjs';
import { Gateway } from './gateway.mjs';
import { updatePlan } from './plans.mjs';

const MAX_EVENT_BYTES = 1024 * 1024;

const variables = z.object({
  STRIPE_API_KEY: z.string().min(1),
  STRIPE_WEBHOOK_SECRET: z.string().min(1),
  STRIPE_API_URL: z.url().default('https://api.stripe.com'),
  OSTIARY_TOKEN: z.string().min(1),
  OSTIARY_ADMIN_URL: z.url().default('http://127.0.0.1:8081'),
  RECEIVER_HOST: z.string().min(1).default('127.0.0.1'),
  RECEIVER_PORT: z.coerce.number().int().min(0).max(65_535).default(9002),
});

/**
 * @param {Stripe.Event} event
 * @param {Stripe} stripe
 * @param {Gateway} gateway
 */
async function apply({ type, data: { object } }, stripe, gateway) {
  if (type.startsWith('customer.subscription.')) {
    await updatePlan(/** @type {Stripe.Subscription} */ (object), stripe, gateway);
  }
  // A bank debit completes its Checkout unpaid, and the second event follows when the money arrives.
  if (
    type === 'checkout.session.completed' ||
    type === 'checkout.session.async_payment_succeeded'
  ) {
    await addCredits(/** @type {Stripe.Checkout.Session} */ (object), gateway);
  }
}

await runCommand(async () => {
  const { data: env, error } = variables.safeParse(process.env);
  if (error) throw new SetupError(z.prettifyError(error));
  const gateway = new Gateway(env.OSTIARY_ADMIN_URL, env.OSTIARY_TOKEN);
  const { protocol, hostname, port } = new URL(env.STRIPE_API_URL);
  const stripe = new Stripe(env.STRIPE_API_KEY, {
    protocol: protocol === 'http:' ? 'http' : 'https',
    host: hostname,
    port: port || (protocol === 'http:' ? 80 : 443),
    timeout: 10_000,
    telemetry: false,
  });

  /** @param {import('node:http').IncomingMessage} request */
  const verify = async (request) => {
    if (!(Number(request.headers['content-length']) <= MAX_EVENT_BYTES)) {
      throw new Error(`Expected a Content-Length of at most ${MAX_EVENT_BYTES}.`);
    }
    const signature = request.headers['stripe-signature'] ?? '';
    return stripe.webhooks.constructEvent(
      await buffer(request),
      signature,
      env.STRIPE_WEBHOOK_SECRET,
    );
  };

  const server = createServer(async (request, response) => {
    response.setHeader('content-type', 'text/plain; charset=utf-8');
    let event;
    try {
      event = await verify(request);
      await apply(event, stripe, gateway);
      response.end();
    } catch (failure) {
      if (event) console.error(`${event.id} was not applied. ${messageOf(failure)}`);
      response.writeHead(event ? 500 : 400).end(messageOf(failure));
    }
  });
  await once(server.listen(env.RECEIVER_PORT, env.RECEIVER_HOST), 'listening').catch((failure) => {
    const fix = 'Set RECEIVER_HOST or RECEIVER_PORT.';
    throw new SetupError(`The receiver cannot listen (${messageOf(failure)}). ${fix}`);
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close());
  const bound = /** @type {import('node:net').AddressInfo} */ (server.address());
  console.log(`Stripe's events are received on port ${bound.port}.`);
});
