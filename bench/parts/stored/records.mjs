import { setTimeout as sleep } from 'node:timers/promises';
import { millisecondsOf } from '../../support/caller.mjs';
import { configured } from '../../support/gateway.mjs';
import { seedHistory } from '../../support/history.mjs';
import { askAdmin, command } from '../../support/operator.mjs';
import { authorize, refresh, register, signIn } from '../../support/person.mjs';
import { query } from '../../support/postgres.mjs';
import { chosen, median, precisely, progress, whole } from '../../support/report.mjs';
import { restDatabase } from '../../support/seed.mjs';
import { peakMegabytes } from '../../support/usage.mjs';

const ROWS = [100_000, 1_000_000];
// With an allowance for noise: most jobs are no larger in a larger ledger, and some ten times so.
const GROWTH = { flat: 3, linear: 15 };
const UNNOTICED_MS = 100;
const CHANGES = {
  portal: true,
  plans: { roomy: { default: '1000/minute per member', total: '1000000 credits/month' } },
  rules: [{ name: 'closed', when: 'caller.account == "closed"', then: 'deny' }],
};

/** The first 15 days of calls expire by a reload, and their seals are amended. */
async function purgeOlderHalf(stage, { databaseUrl, folder, pid }) {
  configured(
    { ...stage.config, ...CHANGES, retention: { calls: '15d', purgeEvery: '1s' } },
    folder,
  );
  process.kill(pid, 'SIGHUP');
  // These go last. The purge's clock starts at the newest call, which is about 7 hours old.
  const expired = `SELECT FROM calls WHERE at BETWEEN now() - INTERVAL '15 days 10 hours'
                                                  AND now() - INTERVAL '15 days 8 hours' LIMIT 1`;
  while ((await query(databaseUrl, expired)).length > 0) await sleep(200);
}

async function casesFor(stage, gateway) {
  const admin = (method, path, body) => () => askAdmin(gateway, method, path, body);
  const keyOf = async (subject) =>
    (await askAdmin(gateway, 'POST', '/keys', { account: 'big', subject, plan: 'roomy' })).key;
  const [busy, idle] = [await keyOf('busy'), await keyOf('idle')];
  const cookie = await signIn(gateway, busy);
  const read = (path, headers) => async () => {
    const response = await fetch(gateway.url + path, { headers });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path} gave: ${text}`);
  };
  const portal = (page) => read(`/portal/api/${page}`, { cookie });
  const ownCalls = (key) => read('/api/v1/calls', { authorization: `Bearer ${key}` });
  const clientId = await register(gateway);
  let tokens = await authorize(gateway, clientId, cookie);
  const { items: oldCalls } = await admin('GET', '/calls?account=big&to=20d&limit=200')();

  const repeatable = {
    'GET /api/v1/calls, a busy member': ownCalls(busy),
    'GET /api/v1/calls, an idle member': ownCalls(idle),
    'Portal: overview': portal('overview'),
    'Portal: calls': portal('calls'),
    'Portal: apps': portal('grants'),
    'OAuth: register': () => register(gateway),
    'OAuth: refresh': async () => (tokens = await refresh(gateway, clientId, tokens)),
    'OAuth: authorize': () => authorize(gateway, clientId, cookie),
    'Admin: the account': admin('GET', '/accounts/big'),
    'Admin: its credits': admin('GET', '/accounts/big/credits'),
    'Admin: add credits': admin('POST', '/accounts/earlier-2/credits', { amount: 5 }),
    'Admin: refund': () => askAdmin(gateway, 'POST', `/calls/${oldCalls.pop().id}/refund`),
    'Admin: grants': admin('GET', '/grants'),
    'Admin: approvals': admin('GET', '/approvals'),
    'Admin: waiting approvals': admin('GET', '/approvals?status=waiting'),
    'Admin: approvals of an absent rule': admin('GET', '/approvals?rule=absent'),
    'Admin: rules': admin('GET', '/rules'),
    'Admin: calls of an absent rule': admin('GET', '/calls?rule=absent'),
    'Admin: seals': admin('GET', '/seals'),
    'Admin: checkpoint': admin('GET', '/checkpoint'),
  };
  const once = (line) => ({ name: `ostiary ${line}`, run: () => command(gateway, line), runs: 1 });
  return [
    ...Object.entries(repeatable).map(([name, run]) => ({ name, run, growth: 'flat' })),
    once('accounts forget earlier-1 --yes'),
    once('accounts forget big --subject busy --yes'),
    once('accounts forget big --yes'),
    { name: 'Purging half of the ledger', run: () => purgeOlderHalf(stage, gateway), runs: 1 },
  ];
}

async function timesWith(rows, stage, options) {
  progress(`writing and sealing ${whole(rows)} ledger rows`);
  const databaseUrl = await stage.postgres.createDatabase(`records_${rows}`);
  await seedHistory({ databaseUrl }, rows, { withOtherRecords: true });
  const gateway = await stage.startGateway(databaseUrl, CHANGES);
  while ((await askAdmin(gateway, 'GET', '/seals')).hasBacklog) await sleep(500);
  await restDatabase(databaseUrl);

  const results = [];
  const cases = chosen(await casesFor(stage, gateway), options);
  for (const { name, run, growth = 'linear', runs = 2 * options.rounds + 1 } of cases) {
    const times = [];
    while (times.length < runs) times.push(await millisecondsOf(run));
    results.push({ name, growth, figure: median(times), unit: 'ms' });
  }
  const figure = peakMegabytes(gateway.pid);
  await gateway.stop();
  return [...results, { name: 'Peak memory', growth: 'flat', figure, unit: 'MB' }];
}

/** What customers and operators do with a month's records, and with ten times as many. */
export async function records(stage, options) {
  const [few, many] = ROWS.map((rows) => Math.ceil(rows * options.scale));
  const [usual, large] = [
    await timesWith(few, stage, options),
    await timesWith(many, stage, options),
  ];
  return [
    { name: 'Ledger rows', measured: whole(many), compared: whole(few) },
    ...large.map(({ name, growth, figure, unit }, at) => ({
      name,
      measured: `${precisely(figure)} ${unit}`,
      compared: `${precisely(usual[at].figure)} ${unit}`,
      target: growth,
      isMet: figure <= Math.max(UNNOTICED_MS, usual[at].figure * GROWTH[growth]),
    })),
  ];
}
