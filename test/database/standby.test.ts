import { randomUUID } from 'node:crypto';
import { adminClient } from '../admin/support/admin-client.js';
import { keepBusy } from '../faults/support/load.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { Postgres, queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';

const PATIENCE_MS = 60_000;

describeOnPostgres('a server with a standby', (primary) => {
  const standby = new Postgres();
  let skill, config, url, gateway, other;
  const statusOf = async (caller) => (await gateway.send(caller, 'echo')).status;
  const isServed = async (caller) =>
    (await gateway.send(caller, 'echo')).result?.status.state === 'completed';

  async function requireStandby(names) {
    await queryOnce(url, `ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
    await queryOnce(url, 'SELECT pg_reload_conf()');
  }

  const untilStandbyIs = (state) =>
    eventually(async () => {
      const rows = await queryOnce(url, 'SELECT sync_state FROM pg_stat_replication');
      return rows[0]?.sync_state === state;
    }, PATIENCE_MS);

  const backends = () =>
    queryOnce(
      url,
      `SELECT pid, query, wait_event FROM pg_stat_activity
       WHERE datname = current_database() AND application_name IN ('ostiary', 'retention')`,
    );

  const stuckBatches = async () =>
    (await backends()).filter(
      ({ query, wait_event }) => wait_event === 'SyncRep' && /ostiary_[0-9a-f]{16}\./.test(query),
    );

  async function newKey(admin) {
    const made = await admin.post('/keys', { account: randomUUID(), plan: 'pro' });
    return { ...made, token: made.key };
  }

  beforeAll(async () => {
    skill = await startSkill();
    url = await primary.createDatabase();
    await standby.start({}, primary);
    const skills = { echo: { url: `${skill.url}/echo` } };
    config = { plans: { pro: { default: 'unlimited' } }, skills };
    gateway = await Gateway.start(config, { DATABASE_URL: url });
  });
  afterAll(() =>
    Promise.all([gateway?.destroy(), other?.destroy(), standby.destroy(), skill.close()]),
  );

  test('while a synchronous one is down, nothing is forwarded and connections stay few', async () => {
    await requireStandby('*');
    await untilStandbyIs('sync');
    const caller = await newCaller('pro');
    await eventually(() => isServed(caller));
    await standby.stop();
    const forwarded = skill.calls.length;

    // Canceling the wait makes the server report a commit that no standby has.
    const canceled = gateway.send(caller, 'echo');
    await eventually(async () => {
      const [admission] = await stuckBatches();
      return admission && queryOnce(url, 'SELECT pg_cancel_backend($1)', [admission.pid]);
    });
    expect((await canceled).error).toBeDefined();

    // Each call has its own account, so that none merely waits for another's lock.
    let refused = 0;
    const load = keepBusy(4, async () => {
      if (!(await isServed(await newCaller('pro')))) refused++;
    });
    await eventually(async () => !(await gateway.isReady()), PATIENCE_MS);
    // Each round of refusals would leave at least one more backend behind.
    await eventually(() => refused >= 24, PATIENCE_MS);
    expect((await stuckBatches()).length).toBeLessThanOrEqual(4);
    expect((await backends()).length).toBeLessThanOrEqual(20);
    expect((await gateway.get('/readyz')).status).toBe(503);
    expect(skill.calls).toHaveLength(forwarded);
    expect(gateway.log).toContain('Commits wait for a synchronous standby');

    await standby.restart();
    await eventually(() => gateway.isReady(), PATIENCE_MS);
    await eventually(() => isServed(caller), PATIENCE_MS);
    await load.stop();
  }, 180_000);

  test('after one that lagged is promoted, a replica follows the new history', async () => {
    await requireStandby('*');
    await standby.restart();
    await untilStandbyIs('sync');
    const admin = await adminClient(gateway, 'admin');
    const [leaked, banned] = [await newKey(admin), await newKey(admin)];
    await requireStandby('');
    await untilStandbyIs('async');
    await standby.stop();

    const [lost, pardoned] = [await newKey(admin), await newCaller('pro')];
    await admin.patch(`/accounts/${pardoned.account}`, { suspended: true });
    await admin.post('/reload');
    const statuses = () => Promise.all([leaked, banned, lost, pardoned].map(statusOf));
    expect(await statuses()).toEqual([200, 200, 200, 403]);
    expect(gateway.log).not.toContain('The database went back');

    await primary.crash();
    await standby.restart();
    const promotedUrl = standby.urlOf(new URL(url).pathname.slice(1));
    await queryOnce(promotedUrl, 'SELECT pg_promote()');
    // The first replica's row would make a reload wait for its answer.
    await queryOnce(promotedUrl, 'DELETE FROM replicas');
    other = await Gateway.start(config, { DATABASE_URL: promotedUrl });
    const otherAdmin = await adminClient(other, 'admin');
    // The keys' counter passes its old value, and the other two counters reach theirs.
    await otherAdmin.delete(`/keys/${leaked.id}`);
    await newKey(otherAdmin);
    await otherAdmin.patch(`/accounts/${banned.account}`, { suspended: true });
    gateway.configure({ ...config, name: 'Reloaded' });
    await otherAdmin.post('/reload');
    await other.destroy();

    standby.port = standby.settings.port = primary.port;
    await standby.restart();
    await eventually(async () => (await statuses()).join() === '401,403,401,200', PATIENCE_MS);
    const card = () => gateway.get('/.well-known/agent-card.json');
    await eventually(async () => (await card()).body.name === 'Reloaded');
    for (const counter of ['key_revision', 'policy_revision', 'reloads']) {
      await eventually(() => new RegExp(`"${counter}".*The database went back`).test(gateway.log));
    }
  }, 180_000);
});
