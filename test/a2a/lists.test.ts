import { PassThrough } from 'node:stream';
import { describeEachDatabase } from '../support/databases.js';
import { MockIssuer } from '../support/issuer.js';
import { attemptOf, ledgerOn } from '../support/ledger.js';
import { Gateway } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { RequestMemory } from '../../src/platform/memory/request-memory.js';
import { a2aTask } from '../../src/tasks/a2a-view.js';
import { TaskLists } from '../../src/tasks/task-lists.js';
import { TaskStore } from '../../src/tasks/task-store.js';
import { TaskTable } from '../../src/tasks/task-table.js';
import { serializeTurns } from '../../src/tasks/task.js';

test('ListTasks shows only the tasks made through the same client; GetTask, any', async () => {
  const [skill, issuer] = [await startSkill(), await MockIssuer.start()];
  const gateway = await Gateway.start({
    auth: issuer.auth,
    plans: { pro: { default: 'unlimited' } },
    skills: { echo: { url: `${skill.url}/echo` } },
  });
  try {
    const callers = ['diary', 'shop', undefined].map((azp) => {
      return { token: issuer.token({ sub: 'one-person', plan: 'pro', azp }) };
    });
    const ids = [];
    for (const caller of callers) ids.push((await gateway.send(caller, 'echo')).result.id);
    for (const [index, caller] of callers.entries()) {
      const { result } = await gateway.rpc(caller, 'ListTasks', {});
      expect([result.totalSize, result.tasks.map(({ id }) => id)]).toEqual([1, [ids[index]]]);
      expect((await gateway.rpc(caller, 'GetTask', { id: ids[0] })).result.id).toBe(ids[0]);
    }
  } finally {
    await Promise.all([gateway.destroy(), skill.close(), issuer.goDown()]);
  }
});

describeEachDatabase('the store of tasks', (databases) => {
  const MANY = 12_500;
  const turn = (text) => ({
    message: { messageId: text, parts: [{ kind: 'text', text }] },
    artifacts: [{ parts: [{ kind: 'text', text: text.toUpperCase() }] }],
  });
  let database, lists, store;
  const readerOf = (account, response = new PassThrough()) => ({
    identity: { account, subject: account, client: null },
    memory: new RequestMemory(account, 0, response),
  });

  async function storeTask(account, content, at = Date.now()) {
    const { commit } = ledgerOn(database);
    const attempt = attemptOf({ account }, at);
    await commit({ attempts: [attempt] }, at);
    const settlement = { id: attempt.id, at, account, outcome: 'completed', content };
    await commit({ settlements: [settlement] }, at);
    return attempt.id;
  }

  async function pagesOf(account, query) {
    const pages = [];
    do {
      const after = pages.at(-1)?.tasks.at(-1);
      const response = new PassThrough();
      pages.push(await lists.list(readerOf(account, response), { ...query, after }));
      response.destroy();
    } while (pages.at(-1).hasMore);
    return pages;
  }

  beforeAll(async () => {
    database = await databases.open();
    const table = new TaskTable(database, { current: { retention: { tasks: 3_600_000 } } });
    [lists, store] = [new TaskLists(table), new TaskStore(database, table)];
    // Seven tasks share each millisecond, so that statements and pages end inside such groups.
    await database.adminPool.query(
      `INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                          context_id, body)
       SELECT gen_random_uuid(), at, at, true, 'many', 'many', 'skill', 'completed',
              CASE WHEN n % 50 = 0 THEN 'some' WHEN n = $1 - 1 THEN 'oldest' ELSE 'most' END, $2
       FROM generate_series(0, $1::int - 1) n,
            LATERAL (SELECT now() - n / 7 * INTERVAL '1 ms' AS at) moment`,
      [MANY, serializeTurns([turn('hello')])],
    );
  });

  test('counts no further than 10,000 or so, however many there are', async () => {
    const { tasks, total, hasMore } = await lists.list(readerOf('many'), { pageSize: 1 });
    expect([tasks.length, hasMore]).toEqual([1, true]);
    expect(Math.round(total / 100)).toBe(100);
  });

  test('pages through every match once, in order, to the very oldest', async () => {
    const pages = await pagesOf('many', { contextId: 'some', pageSize: 100 });
    const keys = pages.flatMap(({ tasks }) => tasks.map((task) => `${task.updatedAt} ${task.id}`));
    expect(keys).toEqual([...new Set(keys)].sort().reverse());
    expect(keys).toHaveLength(MANY / 50);
    const [{ tasks, total }] = await pagesOf('many', { contextId: 'oldest', pageSize: 5 });
    expect([tasks.length, total]).toEqual([1, 1]);
  });

  test('a long contextId, as 0.1.0 stored them, counts towards the size of a page', async () => {
    const content = { contextId: 'c'.repeat(1_000_000), body: serializeTurns([turn('hello')]) };
    for (let count = 0; count < 19; count++) await storeTask('long', content);
    const pages = await pagesOf('long', { pageSize: 100, withoutContent: true });
    expect(pages.map(({ tasks }) => tasks.length)).toEqual([17, 2]);
  });

  test('gives back every turn of a task, in order', async () => {
    const body = serializeTurns([turn('first'), turn('second')]);
    const task = await store.find(readerOf('a'), await storeTask('a', { contextId: 'c', body }));
    const said = a2aTask(task).history.map(({ parts }) => parts[0].text);
    expect(said).toEqual(['first', 'FIRST', 'second', 'SECOND']);
  });
});
