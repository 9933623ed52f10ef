import { keyFile } from '../../support/keys.mjs';
import { compare, WARM_UP_CALLS } from '../../support/measure.mjs';
import { chosen, median, progress, whole, withSpread } from '../../support/report.mjs';
import { seedUsageDays } from '../../support/seed.mjs';
import { REQUESTS } from '../../support/wrk.mjs';

/** Measures each variation, which has a `least` share of the standard rate, beside that rate. */
export async function besideStandard(stage, options, gateway, variations) {
  const standard = {
    name: 'Standard load',
    server: gateway,
    request: REQUESTS.base(),
    warmUpCalls: WARM_UP_CALLS,
  };
  const all = Object.entries(variations).map(([key, changes]) => ({ key, ...changes }));
  const entries = chosen(all, options).map((changes) => {
    // The standard load has warmed most of its own gateway.
    const warmUpCalls = changes.server ? WARM_UP_CALLS : WARM_UP_CALLS / 2;
    return [changes.key, { ...standard, warmUpCalls, ...changes }];
  });
  const contenders = { standard, ...Object.fromEntries(entries) };
  const figures = await compare(stage, contenders, options);
  const servers = new Set(all.map(({ server = gateway }) => server)).add(gateway);
  await Promise.all([...servers].map((server) => server.stop()));

  return entries.map(([key, { name, least }]) => {
    const ratioOf = (figure) => median(figures(key, figure)) / median(figures('standard', figure));
    const ratio = ratioOf('rate');
    return {
      name,
      measured: withSpread(figures(key, 'rate'), 'calls/s'),
      compared: `${ratio.toFixed(2)}× standard, at ${ratioOf('serverUs').toFixed(2)}× its CPU`,
      target: `≥ ${least}×`,
      isMet: ratio >= least,
    };
  });
}

export async function protocols(stage, options) {
  const spent = await stage.issuer.tokenFile('spent', 200, 'spent');
  const gateway = await stage.startGateway('protocols');
  return besideStandard(stage, options, gateway, {
    keys: { name: 'API keys', tokens: await keyFile(gateway, 200), least: 0.95 },
    refused: { name: 'Refusals (429)', tokens: spent, request: REQUESTS.refused(), least: 1 },
    v1: { name: 'A2A 1.0', request: REQUESTS.v1(), least: 0.9 },
    mcp2025: { name: 'MCP 2025-11-25', request: REQUESTS.mcp2025(), least: 0.5 },
    mcp2026: { name: 'MCP 2026-07-28', request: REQUESTS.mcp2026(), least: 0.5 },
    embedded: { name: 'Embedded database', server: await stage.startGateway(null), least: 0.4 },
  });
}

const EVERY_KIND = {
  default: [
    '10000000/minute',
    '1000000000/month',
    '10000000/minute per member',
    '10000 concurrent',
    '1000000 credits/day per member',
  ],
  total: '100000000 credits/month',
};

/** A plan with a limit of each kind, on a skill with a measured cost. */
export async function budgets(stage, options) {
  const cost = { max: 0.25, base: 0.001, per: { 'usage.tokens': '3/1000000' } };
  const changes = {
    plans: { roomy: EVERY_KIND },
    skills: { small: { url: `${stage.skill.url}/measured`, cost } },
  };
  const accounts = await stage.startGateway('budgets', changes);
  const auth = { ...stage.issuer.auth, accountClaim: 'org' };
  const team = await stage.startGateway('team', { ...changes, auth });
  await seedUsageDays(accounts.databaseUrl);
  return besideStandard(stage, options, await stage.startGateway('unbudgeted'), {
    budgets: { name: 'Every kind of limit', server: accounts, least: 0.7 },
    team: {
      name: 'The same, 200 members of one account',
      server: team,
      tokens: await stage.issuer.tokenFile('member', 200, 'roomy', 'team'),
      least: 0.7,
    },
  });
}

export async function scale(stage, options) {
  const accounts = 100_000 * options.scale;
  progress(`signing ${whole(accounts)} tokens`);
  return besideStandard(stage, options, await stage.startGateway('scale'), {
    hot: { name: 'One hot account', tokens: await stage.issuer.tokenFile('hot', 1), least: 0.8 },
    crowd: {
      name: `${whole(accounts)} accounts`,
      tokens: await stage.issuer.tokenFile('crowd', accounts),
      server: await stage.startGateway('crowd'),
      // Once round, so that the tokens have been seen, as in the standard load.
      warmUpCalls: Math.max(accounts, WARM_UP_CALLS),
      least: 0.8,
    },
  });
}
