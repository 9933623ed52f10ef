// What works differently once there are many calls or accounts.
import { newTaskId } from '../../src/tasks/task-id.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { adminClient } from './support/admin-client.js';

const CONFIG = {
  unit: 'USD',
  plans: { pro: { default: 'unlimited' } },
  skills: { echo: { url: 'http://127.0.0.1/never-called' } },
};

describeOnPostgres('a large deployment', (postgres) => {
  let gateway, admin, query;
  beforeAll(async () => {
    const env = await postgres.env();
    query = (text, values?) => queryOnce(env.DATABASE_URL, text, values);
    gateway = await Gateway.start(CONFIG, env);
    admin = await adminClient(gateway, 'admin');
  });
  afterAll(() => gateway?.destroy());

  test('reuses the order of its accounts, and shows their present figures', async () => {
    const spend = (account, cost) =>
      query(
        `INSERT INTO daily_totals (day, account, skill, pool, plan, calls, billable, refused, failed, cost)
         VALUES ('2024-01-15', $1, 'echo', 'default', 'pro', 1, 1, 0, 0, $2)`,
        [account, cost * 1e6],
      );
    const top = async () =>
      (await admin.get('/accounts?sort=spend&month=2024-01&limit=2')).items.map(
        (account) => `${account.id} ${account.spend.cost}`,
      );
    await query(`INSERT INTO accounts (id) SELECT 'a' || n FROM generate_series(1, 5001) n`);
    await spend('a5001', 3);
    expect(await top()).toEqual(['a5001 3', 'a1 0']);
    await spend('a1', 7);
    expect(await top()).toEqual(['a5001 3', 'a1 7']);
  });

  test("finds a call although its gateway's clock was minutes off, and many calls came between", async () => {
    const id = newTaskId();
    await query(
      `INSERT INTO calls (at, id, refused, account, subject, skill, pool, protocol, outcome)
       SELECT now() + n * INTERVAL '1 ms', CASE WHEN n = 151000 THEN $1 ELSE gen_random_uuid() END,
              false, 'a1', 'a1', 'echo', 'default', 'mcp', 'completed'
       FROM generate_series(1, 151000) n`,
      [id],
    );
    expect(await admin.get(`/calls/${id}`)).toMatchObject({ id, account: 'a1' });
  });
});
