import { parse } from 'csv-parse/sync';
import { CLOSING_GRACE_MS } from '../../src/calls/deadlines.js';
import { formatAmount, parseSum } from '../../src/contract/amounts.js';
import { adminClient } from '../admin/support/admin-client.js';
import { hastenDeadlines } from '../faults/support/deadlines.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel, sleep } from '../support/servers.js';

const sum = (rows, key) => rows.reduce((total, row) => total + parseSum(row[key]), 0n);

describeOnPostgres('credits on three replicas', (postgres) => {
  let skill, replicas, databaseUrl, admins;

  beforeAll(async () => {
    skill = await startSkill({
      async think({ body }, response) {
        const tokens = Number(body.message.parts[0].text);
        await sleep(tokens % 20);
        answer(response, { text: 'done', usage: { tokens } }, tokens % 17 === 0 ? 500 : 200);
      },
    });
    const cost = { max: 0.25, base: 0.000001, per: { 'usage.tokens': '1/30000' } };
    const config = {
      unit: 'USD',
      plans: {
        pro: { default: 'unlimited', total: '3 USD/month' },
        prepaid: { default: 'unlimited', total: '0 USD/month' },
      },
      retention: { purgeEvery: '1s' },
      skills: {
        think: { url: `${skill.url}/think`, cost, timeout: '10m' },
        hang: { url: `${skill.url}/hang`, cost, timeout: '10m' },
      },
    };
    databaseUrl = await postgres.createDatabase();
    replicas = await inParallel(3, () => Gateway.start(config, { DATABASE_URL: databaseUrl }));
    admins = await Promise.all(replicas.map((replica) => adminClient(replica, 'admin')));
  });
  afterAll(() => Promise.all([...replicas.map((replica) => replica.destroy()), skill.close()]));

  const pathOf = ({ account }) => `/accounts/${account}/credits`;
  const think = (replica, caller, n) =>
    replica.send(caller, 'think', { parts: textParts(`${(n * 7919) % 9000}`) });

  /** What an operator does while the calls race. The last replica is the one that is killed. */
  async function meddle(caller, n, callId) {
    const admin = admins[n % 2];
    const order = { id: `order-${Math.floor(n / 60)}`, amount: 3, until: n < 60 ? '9d' : null };
    if (n % 30 < 2) await admin.post(pathOf(caller), order);
    if (n % 11 === 0 && callId)
      await Promise.all([0, 1].map((at) => admins[at].post(`/calls/${callId}/refund`)));
    if (n === 125 || n === 126) await admin.delete(`${pathOf(caller)}/first`);
    if (n === 90 || n === 91) await admin.patch(`/accounts/${caller.account}`, { renewsOn: 15 });
  }

  /** Resolves to what is due, less refunds, from each place that has it. */
  async function duesOf({ account }, ledger) {
    const [admin] = admins;
    const usage = (query) => admin.get(`/usage?account=${account}&${query}`);
    const feed = async (name, isComplete) =>
      eventually(async () => {
        const rows = [];
        for (let page = await admin.get(`/feed/${name}`); page.items.length > 0;) {
          rows.push(...page.items.filter((row) => row.account === account));
          page = await admin.get(`/feed/${name}?after=${page.next}`);
        }
        return isComplete(rows) && rows;
      });
    const refunded = ledger.filter((call) => call.refunded !== '0');
    const refundsIn = (changes) => changes.filter(({ action }) => action === 'call.refund');
    const calls = await feed('calls', (rows) => rows.length === ledger.length);
    const changes = await feed('changes', (rows) => refundsIn(rows).length >= refunded.length);
    const refunds = refundsIn(changes).map(({ after }) => after);
    const csv = parse(await usage('from=2020-01-01&groupBy=skill&format=csv'), { columns: true });
    return {
      ledger: formatAmount(sum(ledger, 'due') - sum(refunded, 'due')),
      rows: (await usage('protocol=a2a-0.3')).items[0].due,
      totals: (await usage('from=2020-01-01')).items[0].due,
      feed: formatAmount(sum(calls, 'due') - sum(refunds, 'due')),
      csv: formatAmount(sum(csv, 'due')),
    };
  }

  test('the books balance through races, kill -9, voids, refunds and a new renewal day', async () => {
    const callers = [await newCaller('pro'), await newCaller('prepaid')];
    for (const caller of callers) {
      await admins[0].post(pathOf(caller), { id: 'first', amount: 4, until: '30d' });
      replicas[2].send(caller, 'hang').catch(() => null);
      await eventually(() => skill.callsBy(caller).length > 0);
    }

    let sent = 0;
    await inParallel(24, async () => {
      while (sent < 360) {
        const n = sent++;
        const reply = await think(replicas[n % 3], callers[n % 2], n).catch(() => null);
        await meddle(callers[n % 2], n, reply?.result?.id);
        if (n === 150) await replicas[2].stop('SIGKILL');
      }
    });

    for (const caller of callers) {
      const { account } = caller;
      expect(await hastenDeadlines(databaseUrl, caller, -CLOSING_GRACE_MS)).not.toEqual([]);
      const running = () => admins[0].all('/calls', { account, outcome: 'running' });
      await eventually(async () => (await running()).length === 0, 60_000);
      // What the dead calls held can be spent, down to less than one call's max.
      while ((await think(replicas[0], caller, 1)).status === 200);

      const ledger = await admins[0].all('/calls', { account, limit: 1000 });
      const { items, balance, held } = await admins[1].get(pathOf(caller));
      const added = items.filter(({ refundOf }) => refundOf === null);
      const refunded = ledger.filter((call) => call.refunded !== '0');
      const spent = sum(ledger, 'credited') - sum(refunded, 'credited');
      expect(refunded).not.toEqual([]);
      expect(sum(added, 'amount')).toBe(parseSum('22'));
      expect(spent + sum(items, 'left') + sum(items, 'voided') + sum(items, 'expired')).toBe(
        sum(added, 'amount'),
      );
      expect([parseSum(balance) < parseSum('0.25'), held]).toEqual([true, '0']);

      const dues = await duesOf(caller, ledger);
      expect(Object.values(dues)).toEqual(Array(5).fill(dues.ledger));
      if (caller === callers[1]) expect(sum(ledger, 'due')).toBe(0n);
    }
  }, 240_000);
});
