// Events come in any order, so one only says whose subscriptions to look at. The plan follows what
// Stripe says of them now.
import { pathOf } from './gateway.mjs';

/** @typedef {import('stripe').Stripe.Subscription} Subscription */

// A subscription is past_due while Stripe still retries its payment.
const IN_FORCE = ['active', 'trialing', 'past_due'];
const NEVER_BEGUN = ['incomplete', 'incomplete_expired'];

/** @param {Subscription} subscription */
function planOf({ items }) {
  return items.data.map(({ price }) => price.metadata.ostiary_plan).find(Boolean);
}

/**
 * @param {string} account
 * @param {string} customer
 * @param {import('stripe').Stripe} stripe
 * @param {import('./gateway.mjs').Gateway} gateway
 */
async function copyPlan(account, customer, stripe, gateway) {
  const begun = [];
  for await (const each of stripe.subscriptions.list({ customer, status: 'all', limit: 100 })) {
    const isOurs = each.metadata.ostiary_account === account && planOf(each);
    if (isOurs && !NEVER_BEGUN.includes(each.status)) begun.push(each);
  }
  // A first payment that fails must not take away a plan that an admin assigned.
  if (begun.length === 0) return;

  const newest = begun
    .sort((one, other) => other.created - one.created)
    .find(({ status }) => IN_FORCE.includes(status));
  const plan = newest ? planOf(newest) : null;
  const renewsOn = newest && new Date(newest.billing_cycle_anchor * 1000).getUTCDate();
  const known = await gateway.request('GET', pathOf(account));
  // Assigning the same plan again would end an admin's temporary upgrade at each renewal.
  const changes = {
    ...(plan !== (known?.permanentPlan ?? null) && { plan }),
    ...(renewsOn && renewsOn !== known?.renewsOn && { renewsOn }),
  };
  if (Object.keys(changes).length === 0) return;
  const reason = newest ? `Stripe subscription ${newest.id}` : 'No Stripe subscription is in force';
  await gateway.request('PATCH', pathOf(account), { ...changes, reason });
}

/** @type {Map<string, Promise<void>>} */
const latestUpdates = new Map();

/**
 * An account's updates take turns, or one that read Stripe earlier could write later.
 * @param {Subscription} subscription
 * @param {import('stripe').Stripe} stripe
 * @param {import('./gateway.mjs').Gateway} gateway
 */
export async function updatePlan({ customer, metadata }, stripe, gateway) {
  const account = metadata.ostiary_account;
  if (!account) return;
  const copy = () => copyPlan(account, /** @type {string} */ (customer), stripe, gateway);
  const update = (latestUpdates.get(account) ?? Promise.resolve()).then(copy, copy);
  latestUpdates.set(account, update);
  try {
    await update;
  } finally {
    if (latestUpdates.get(account) === update) latestUpdates.delete(account);
  }
}
