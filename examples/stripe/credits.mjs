import { pathOf } from './gateway.mjs';

// Stripe counts in hundredths, except in these currencies: https://docs.stripe.com/currencies.
// ISK and UGX have no minor unit either, but Stripe still writes them in hundredths.
const WHOLE_UNITS = 'bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf'.split(' ');
const THOUSANDTHS = 'bhd jod kwd omr tnd'.split(' ');

/** @param {string} currency */
function decimalsOf(currency) {
  if (WHOLE_UNITS.includes(currency)) return 0;
  return THOUSANDTHS.includes(currency) ? 3 : 2;
}

/**
 * The price before tax and discounts, so that a coupon buys the same credits and tax buys none.
 * @param {import('stripe').Stripe.Checkout.Session} session
 * @param {import('./gateway.mjs').Gateway} gateway
 */
async function priceOf({ currency, amount_subtotal: subtotal }, gateway) {
  const unit = String((await gateway.request('GET', '/gateway'))?.unit);
  if (currency !== unit.toLowerCase()) {
    throw new Error(
      `The payment is in ${currency}, but the gateway counts ${unit}. ` +
        "Put the amount to add in the session's metadata, as ostiary_credits.",
    );
  }
  const decimals = decimalsOf(currency);
  return (Number(subtotal) / 10 ** decimals).toFixed(decimals);
}

/**
 * Adds what a one-time payment bought. The session's id makes the gateway add it only once.
 * @param {import('stripe').Stripe.Checkout.Session} session
 * @param {import('./gateway.mjs').Gateway} gateway
 */
export async function addCredits(session, gateway) {
  // A buyer can set client_reference_id in a payment link, but only the seller sets metadata.
  const { ostiary_account: account, ostiary_credits: credits } = session.metadata ?? {};
  if (!account || session.mode !== 'payment' || session.payment_status === 'unpaid') return;
  const amount = credits ?? (await priceOf(session, gateway));
  // The gateway refuses an amount of nothing, and Stripe would then send the event for days.
  if (Number(amount) === 0) return;
  const body = { amount, id: session.id, reason: 'Paid through Stripe Checkout' };
  await gateway.request('POST', `${pathOf(account)}/credits`, body);
}
