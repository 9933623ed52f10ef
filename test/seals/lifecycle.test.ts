import { join } from 'node:path';
import { useRig } from '../faults/support/rig.js';
import { describeEachDatabase, open } from '../support/databases.js';
import { newCaller, newOperator } from '../support/gateway.js';
import { verified } from '../support/seals.js';
import { eventually } from '../support/servers.js';

const OLD_CALLS_EACH = 30;

describeEachDatabase('seals, through the admin API', (databases) => {
  const rig = useRig();

  /** Two accounts have calls from two hours ago. The newest call tells the purge the time. */
  async function startWithOldCalls(settings) {
    const env = await databases.env();
    const gateway = await rig.create(env, settings);
    const dataDir = join(gateway.folder, '.ostiary');
    const database = await open({ databaseUrl: env.DATABASE_URL, dataDir });
    await database.adminPool.query(`
      INSERT INTO calls (at, id, refused, account, subject, skill, pool, protocol, outcome)
      SELECT now() - age, gen_random_uuid(), false, account, 'pat', 'echo', 'old', 'mcp', 'completed'
      FROM (VALUES ('disputed', INTERVAL '2 h'), ('leaver', '2 h'), ('recent', '0')) old (account, age),
           generate_series(1, ${OLD_CALLS_EACH})`);
    await database.close();
    return gateway.serve();
  }

  test('follow refunds, holds, the purge and forgetting', async () => {
    const skills = { echo: { url: `${rig.skill.url}/echo`, cost: '0.5' } };
    const gateway = await startWithOldCalls({ unit: 'USD', skills });
    const operator = await newOperator('admin');
    async function admin(method, path, body?) {
      const reply = await gateway.admin(operator, method, path, body);
      expect([path, reply.status < 300]).toEqual([path, true]);
      return reply.body;
    }
    for (const [account, subject] of [
      ['disputed', 'pat'],
      ['leaver', 'pat'],
      ['leaver', 'sam'],
    ]) {
      const caller = await newCaller('ten', { account, subject });
      const { result } = await gateway.send(caller, 'echo');
      if (result) await admin('POST', `/calls/${result.id}/refund`);
      for (let sent = 0; sent < 10; sent++) await gateway.send(caller, 'echo');
    }
    await verified(gateway);
    const checkpoint = await admin('GET', '/checkpoint');
    async function intactReport() {
      const report = await verified(gateway, { checkpoint });
      expect(report).toMatchObject({ status: 'intact', findings: [] });
      return report;
    }
    const purgeReaches = (count) => eventually(async () => (await intactReport()).purged === count);

    await admin('PUT', '/accounts/disputed/legal-hold', { reason: 'a dispute' });
    const retention = { tasks: '1h', calls: '1h', purgeEvery: '100ms' };
    gateway.configure({ plans: { ten: { default: '10/hour' } }, unit: 'USD', skills, retention });
    await gateway.stop();
    await gateway.serve();
    await purgeReaches(OLD_CALLS_EACH);

    await admin('POST', '/accounts/leaver/forget', { subject: 'pat' });
    const { forgotten } = await intactReport();
    expect(forgotten).toBeGreaterThan(0);
    await admin('POST', '/accounts/leaver/forget', {});
    expect((await intactReport()).forgotten).toBeGreaterThan(forgotten);

    await admin('DELETE', '/accounts/disputed/legal-hold');
    await purgeReaches(2 * OLD_CALLS_EACH);
    await gateway.stop();
  });
});
