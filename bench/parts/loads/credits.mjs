import { askAdmin } from '../../support/operator.mjs';
import { query } from '../../support/postgres.mjs';
import { besideStandard } from './shapes.mjs';

const ACCOUNTS = 200;
const PLANS = {
  roomy: { default: 'unlimited', total: '100000000 credits/month' },
  prepaid: { default: 'unlimited', total: '0 credits/month' },
  small: { default: 'unlimited', total: '0.01 credits/month' },
};

async function addCredits(gateway, account) {
  for (const until of ['90d', undefined]) {
    await askAdmin(gateway, 'POST', `/accounts/${account}/credits`, { amount: 1_000_000, until });
  }
}

/** Calls that credits pay for, beside the same calls on a plain monthly budget. */
export async function credits(stage, options) {
  const cost = { max: 0.25, base: 0.001, per: { 'usage.tokens': '3/1000000' } };
  const skills = { small: { url: `${stage.skill.url}/measured`, cost } };
  const gateway = await stage.startGateway('credits', { plans: PLANS, skills });
  async function funded(prefix, count, plan) {
    for (let n = 0; n < count; n++) await addCredits(gateway, `${prefix}-${n}`);
    return { tokens: await stage.issuer.tokenFile(prefix, count, plan), least: 0.9 };
  }

  const rows = await besideStandard(stage, options, gateway, {
    prepaid: { name: 'Prepaid', ...(await funded('prepaid', ACCOUNTS, 'prepaid')) },
    topped: {
      name: 'Credits after a spent budget',
      ...(await funded('topped', ACCOUNTS, 'small')),
    },
    hot: { name: 'One hot prepaid account', ...(await funded('hot', 1, 'prepaid')) },
  });
  const [{ paid }] = await query(
    gateway.databaseUrl,
    'SELECT count(credited)::int AS paid FROM calls',
  );
  if (paid === 0) throw new Error('Credits paid for no call');
  return rows;
}
