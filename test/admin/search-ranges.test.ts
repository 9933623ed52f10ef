import { AccountList } from '../../src/admin/policy/account-list.js';
import { TaskReader } from '../../src/admin/tasks/task-reader.js';
import { describeOnPostgres } from '../support/databases.js';

// Each is more than one statement covers, and has a match on both sides of every boundary.
const [ACCOUNTS, TASKS] = [45_000, 55_000];

describeOnPostgres('a search that takes several statements', (postgres) => {
  let database;
  const { signal } = new AbortController();
  const catalog = { current: { plans: new Map(), retention: { tasks: 3_600_000 } } };
  const isWanted = (n) => n % 10_000 <= 3;
  const wantedBelow = (count) => [...Array(count).keys()].filter(isWanted);

  async function all(read) {
    const items = [];
    for (let cursor; cursor !== null;) {
      const page = await read({ limit: 9, cursor });
      items.push(...page.items);
      cursor = page.next;
    }
    return items;
  }

  beforeAll(async () => {
    database = await postgres.open();
  });

  test('finds each account once', async () => {
    await database.adminPrisma.$executeRawUnsafe(`
      INSERT INTO accounts (id, created_at, suspended)
      SELECT lpad((99999 - n)::text, 5, '0'), now() - n / 7 * INTERVAL '1 s', n % 10000 <= 3
      FROM generate_series(0, ${ACCOUNTS - 1}) n`);
    // The search is under test, so the accounts that it finds are not turned into views.
    const reader = { accountViews: async (accounts) => accounts };
    const list = new AccountList(catalog, undefined, reader, database);
    const found = await all(await list.pages({ suspended: true }, signal));
    expect(found.map(({ id }) => 99_999 - Number(id))).toEqual(wantedBelow(ACCOUNTS));
  });

  test("finds each of a large account's tasks once", async () => {
    await database.adminPrisma.$executeRawUnsafe(`
      INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                         context_id, body)
      SELECT rpad(lpad(to_hex(99999 - n), 12, '0'), 32, '0')::uuid, now(), now(), true, 'big', 'big',
             CASE WHEN n % 10000 <= 3 THEN 'rare' ELSE 'usual' END, 'completed', n,
             format('{"message":{"parts":[{"kind":"text","text":"%s fee"}]},"artifacts":[]}',
                    CASE WHEN n % 10000 <= 3 THEN 'Rare' END)
      FROM generate_series(0, ${TASKS - 1}) n`);
    const reader = new TaskReader(catalog, database);
    const filter = { account: 'big', skill: 'rare' };
    const told = [];
    async function read(query) {
      const work = reader.page(query, signal);
      for (let step = await work.next(); ; step = await work.next()) {
        if (step.done) return step.value;
        told.push(step.value.fraction);
      }
    }
    for (const wanted of [filter, { q: 'rare fee' }]) {
      const found = await all((paging) => read({ ...wanted, ...paging }));
      expect(found.map(({ contextId }) => Number(contextId))).toEqual(wantedBelow(TASKS));
    }

    // With a clock that races, every step is long enough to be told of.
    let now = performance.now();
    const clock = jest.spyOn(performance, 'now').mockImplementation(() => (now += 1000));
    told.length = 0;
    await read({ q: 'absent', limit: 9 }).finally(() => clock.mockRestore());
    expect(told.map((fraction) => Math.round(fraction * 100))).toEqual([18, 36, 55, 73, 91]);
  });
});
