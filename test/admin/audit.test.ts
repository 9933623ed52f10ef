import { randomUUID } from 'node:crypto';
import { describeEachDatabase } from '../support/databases.js';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';
import { adminClient, query } from './support/admin-client.js';

describeEachDatabase('auditing', (database) => {
  let gateway, skill, admin, auditor, config;
  const ids = (items) => items.map(({ id }) => id);
  const ask = async (caller, parts, skillId = 'echo') =>
    (await gateway.send(caller, skillId, { parts })).result;

  beforeAll(async () => {
    // As Python writes JSON. The search relies on the gateway storing its own spelling.
    const pieces =
      '{"parts":[{"kind":"text","text":"An \\u0069nde"}, {"text": "scribable caf\\u00e9", "kind": "text"}]}';
    skill = await startSkill({ pieces: (_, response) => answer(response, pieces) });
    const paths = { echo: 'echo', pieces: 'pieces', picky: 'status/422' };
    const skills = Object.entries(paths).map(([id, path]) => [id, { url: `${skill.url}/${path}` }]);
    const plans = { pro: { default: 'unlimited' }, small: { default: '2/hour' } };
    config = { plans, skills: Object.fromEntries(skills) };
    gateway = await Gateway.start(config, await database.env());
    admin = await adminClient(gateway, 'admin');
    auditor = await adminClient(gateway, 'auditor');
  });
  afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

  test.each([
    ['Привет, МИР', 'привет, мир', true],
    ['ΟΔΟΣ ΑΘΗΝΑΣ', 'οδος αθηνασ', true],
    ['die Straße', 'STRASSE', true],
    ['İSTANBUL', 'istanbul', true],
    ['cafe\u0301 noir', 'CAFÉ', true],
    ['she said "no"\nand left', '"NO"\nand', true],
    ['100% of C:\\temp_1', '% of c:\\TEMP_', true],
    ['before\0after', 'e\0a', true],
    ['Crème brûlée in Łódź', 'creme BRULEE in lodz', true],
    ['a late\r\n\u00a0fee', 'late fee', true],
    ['it’s a “late fee”', 'it\'s a "late', true],
    ['soft\u00adware', 'software', true],
    ['latefee', 'late fee', false],
    ['one two', 'one%', false],
    ['one two', 'o.e', false],
    ['line\nnext', '\\n', false],
    ['line\next', 'next', false],
    ['hello', 'messageId', false],
    ['hello', 'kind', false],
  ])('a task that says %j and a search for %j: %s', async (text, q, isFound) => {
    const caller = await newCaller('pro');
    const task = await ask(caller, textParts(text));
    const found = await auditor.all('/tasks', { account: caller.account, q });
    expect(found).toMatchObject(isFound ? [{ id: task.id, match: text, request: text }] : []);
  });

  test('a search reads data, metadata, files, separate parts and reasons for failing', async () => {
    const caller = await newCaller('pro');
    const search = async (q) => ids(await auditor.all('/tasks', { subject: caller.subject, q }));
    const data = await ask(caller, [
      { kind: 'data', data: { colour: [{ shade: 'Teal', n: 90210 }] } },
    ]);
    const pieces = await ask(caller, textParts('?'), 'pieces');
    const failed = await ask(caller, textParts('?'), 'picky');
    expect(await search('teal')).toEqual([data.id]);
    expect(await search('90210')).toEqual([data.id]);
    for (const asShown of ['colour', '"shade": "teal",\n "n"', '[{"shade":"Teal"']) {
      expect(await search(asShown)).toEqual([data.id]);
    }
    expect(await search('indescribable')).toEqual([]);
    expect(await search('inde scribable café')).toEqual([pieces.id]);

    const files = [
      { name: 'Résumé.pdf', bytes: 'hiddenAA' },
      { uri: 'data:text/plain,hidden' },
    ].map((file) => ({ kind: 'file', file }));
    const metadata = { skillId: 'echo', ticket: 'T-4711' };
    const { result } = await gateway.send(caller, 'echo', { parts: files, metadata });
    expect([await search('resume.pdf'), await search('t-4711')]).toEqual([
      [result.id],
      [result.id],
    ]);
    const sum = { kind: 'data', data: { due: 12 } };
    const mixed = await ask(caller, [...textParts('You owe'), sum, ...textParts('by Friday')]);
    expect(await search('owe {"due":12} by')).toEqual([mixed.id]);
    for (const long of ['s'.repeat(1000), 's '.repeat(500), '한"'.repeat(500)]) {
      expect(await search(long)).toEqual([]);
    }
    expect(await search('hidden')).toEqual([]);
    expect((await auditor.request('GET', '/tasks?q=%E2%80%8B')).status).toBe(400);
    expect(await search('SAID 422')).toEqual([failed.id]);
    const byState = await auditor.all('/tasks', {
      subject: caller.subject,
      state: 'failed',
      from: '1h',
    });
    expect(ids(byState)).toEqual([failed.id]);
    expect(ids(await auditor.all('/tasks', { contextId: data.contextId }))).toEqual([data.id]);
    expect(
      await auditor.all('/tasks', {
        subject: caller.subject,
        to: data.status.timestamp,
        from: '2h',
        skill: 'picky',
      }),
    ).toEqual([]);
  });

  test('a page has excerpts; a read or an export has everything, with exact numbers', async () => {
    const caller = await newCaller('pro');
    const text = `${'ß😀'.repeat(400)} needle ${'x'.repeat(600_000)}`;
    const parts = [...textParts(text), { kind: 'data', data: { id: 'LONG' } }];
    const request = {
      jsonrpc: '2.0',
      id: 1,
      method: 'message/send',
      params: messageTo('echo', { parts }),
    };
    const sent = await gateway.post(
      caller,
      JSON.stringify(request).replace('"LONG"', '9007199254740993'),
    );

    const [listed] = await auditor.all('/tasks', { account: caller.account, q: 'NEEDLE' });
    expect(listed.match).toMatch(/^…[ß😀]+ needle x+…$/u);
    expect(listed.request).toMatch(/^[ß😀]{100,200}…$/u);
    const read = await auditor.request('GET', `/tasks/${listed.id}`);
    expect(read.body.task).toEqual(sent.result);
    expect(read.raw).toContain('{"id":9007199254740993}');
    expect(await auditor.get(`/tasks?account=${caller.account}&format=ndjson`)).toBe(
      `${read.raw}\n`,
    );
  });

  test('whoever was shown a task is on record, and what they searched for is not', async () => {
    const caller = await newCaller('pro');
    const phrase = `secret-${randomUUID()}`;
    const [task, other] = [
      await ask(caller, textParts(phrase)),
      await ask(caller, textParts('other')),
    ];
    const reader = await adminClient(gateway, 'auditor', 'the-reader');
    await reader.get(`/tasks?q=${phrase}`);
    await reader.get(`/tasks?account=${caller.account}`);
    await reader.get(`/tasks/${task.id.toUpperCase()}`);
    await reader.get(`/tasks?q=${phrase}&format=csv`);
    await reader.get(`/tasks?q=${phrase}-absent&format=csv`);
    await reader.get(`/calls?account=${caller.account}&format=csv`);

    const actions = async (filter) =>
      (await admin.all('/changes', filter)).map(({ action }) => action);
    const shown = ['tasks.export', 'tasks.read', 'tasks.list', 'tasks.search'];
    expect(await actions({ task: task.id })).toEqual(shown);
    expect(await actions({ task: other.id })).toEqual(['tasks.list']);
    expect(await actions({ operator: 'the-reader' })).toEqual([
      'calls.export',
      'tasks.export',
      ...shown,
    ]);
    expect(await actions({ operator: 'the-read' })).toEqual([]);
    expect(await actions({ operatorContains: 'THE-RÉAD' })).toHaveLength(shown.length + 2);
    expect(await admin.get('/changes?format=ndjson')).not.toContain(phrase);
  });

  test('a contextId that was looked up is not on record', async () => {
    const contextId = `private-${randomUUID()}`;
    await gateway.send(await newCaller('pro'), 'echo', { contextId });
    expect(await auditor.all('/tasks', { contextId })).toHaveLength(1);
    expect(await auditor.lines('/tasks', { contextId })).toHaveLength(1);
    expect(await admin.get('/changes?format=ndjson')).not.toContain(contextId);
  });

  test("an account's changes include reads that showed its tasks without naming it", async () => {
    const phrase = randomUUID();
    const accounts = [`${phrase} {a,"b"}\\`, `${phrase}\0`, phrase];
    for (const [index, account] of accounts.entries()) {
      await ask(await newCaller('pro', { account }), textParts(index < 2 ? phrase : 'other'));
    }
    await auditor.get(`/tasks?q=${phrase}`);
    await auditor.get(`/tasks?q=${phrase}&format=csv`);
    await auditor.get('/tasks?limit=3');
    const actions = async (account) =>
      (await admin.all('/changes', { account, limit: 2 })).map(({ action }) => action);
    expect(await actions(accounts[0])).toEqual(['tasks.list', 'tasks.export', 'tasks.search']);
    expect(await actions(accounts[1])).toEqual(['tasks.list', 'tasks.export', 'tasks.search']);
    expect(await actions(accounts[2])).toEqual(['tasks.list']);
  });

  test('a misplaced, empty or repeated subject erases nothing', async () => {
    const caller = await newCaller('pro');
    await ask(caller, textParts('mine'));
    const path = `/accounts/${caller.account}/tasks`;
    for (const body of [{ subject: 'user-17' }, 'subject=user-17', ['user-17']]) {
      expect((await admin.request('DELETE', path, body)).body).toMatchObject({
        status: 400,
        detail: expect.stringContaining('(subject, reason) go in the query string'),
      });
    }
    for (const search of ['subject=', 'subject', 'subject=a&subject=b', 'subject[]=a']) {
      expect((await admin.request('DELETE', `${path}?${search}`)).status).toBe(400);
    }
    expect((await admin.request('DELETE', path, {})).body).toEqual({ erased: 1 });
  });

  test('usage pages hold each group once while counts change, and sort gives one page', async () => {
    const account = randomUUID();
    const callers = await inParallel(3, (n) => newCaller('pro', { account, subject: `user-${n}` }));
    for (const caller of callers) await ask(caller, textParts('hi'));
    const path = `/usage?account=${account}&groupBy=subject&from=1h&to=2999-01-01&limit=1`;
    const first = await auditor.get(path);
    await inParallel(2, () => ask(callers[2], textParts('hi')));
    const second = await auditor.get(`${path}&cursor=${first.next}`);
    const third = await auditor.get(`${path}&cursor=${second.next}`);
    const rows = [first, second, third].flatMap(({ items }) => items);
    expect(rows.map(({ subject }) => subject)).toEqual(['user-0', 'user-1', 'user-2']);
    expect(third.next).toBeNull();

    const top = { items: [{ subject: 'user-2', calls: 3 }], next: null, truncated: true };
    expect(await auditor.get(`${path}&sort=calls`)).toMatchObject(top);
    const resumed = await auditor.request('GET', `${path}&sort=calls&cursor=${first.next}`);
    expect(resumed.status).toBe(400);
  });

  test("erasing a subject leaves its colleagues' tasks, the ledger and a record", async () => {
    const account = randomUUID();
    const [leaver, stayer] = await inParallel(2, (n) =>
      newCaller('pro', { account, subject: `s${n}` }),
    );
    const [gone, kept] = [
      await ask(leaver, textParts('mine')),
      await ask(stayer, textParts('mine')),
    ];
    const path = `/accounts/${account}/tasks?${query({ subject: 's0', reason: 'asked to' })}`;
    expect(await admin.delete(path)).toEqual({ erased: 1 });

    expect(ids(await auditor.all('/tasks', { account }))).toEqual([kept.id]);
    expect(await auditor.all('/calls', { account })).toMatchObject([
      { taskId: kept.id, taskStored: true },
      { taskId: gone.id, taskStored: false, billable: true },
    ]);
    const records = await auditor.all('/changes', { account, action: 'tasks.erase' });
    expect(records).toMatchObject([{ target: 's0', reason: 'asked to', after: { erased: 1 } }]);
  });

  test.each([
    ['=1+1', "'=1+1"],
    ['@SUM(A1)', "'@SUM(A1)"],
    ['-2+3', "'-2+3"],
    [' =1+1', "' =1+1"],
    ['\n=1+1', `"'\n=1+1"`],
    ['a;=1+1', '"a;=1+1"'],
    ['a,"b"', '"a,""b"""'],
  ])('in CSV, %j stays text', async (text, cell) => {
    const caller = await newCaller('pro');
    await ask(caller, textParts(text));
    const csv = await auditor.get(`/tasks?account=${caller.account}&format=csv`);
    expect(csv.endsWith(`,${cell},${cell},,,false\r\n`)).toBe(true);
  });

  test('usage and replay answer over HTTP, as JSON and as streams', async () => {
    const caller = await newCaller('small');
    await inParallel(5, () => gateway.send(caller, 'echo'));
    const usage = '/usage?plan=small&groupBy=account&sort=refused';
    const row = { account: caller.account, calls: 5, billable: 2, refused: 3, failed: 0 };
    expect((await auditor.get(usage)).items).toMatchObject([row]);
    expect((await auditor.get(`${usage}&format=csv`)).split('\r\n')).toEqual([
      'account,calls,billable,refused,failed,p50Ms,p95Ms,p99Ms,cost,credited,refunded,due',
      expect.stringMatching(`^${caller.account},5,2,3,0,\\d+,\\d+,\\d+,0,0,0,0$`),
      '',
    ]);

    const proposal = { plan: 'small', pool: 'default', limits: ['1/hour'] };
    const outcome = { attempts: 5, refusedThen: 3, refusedNow: 4, refusedBy: { hour: 4 } };
    expect(await auditor.post('/replay', proposal)).toMatchObject(outcome);
    const nulls = { account: null, grant: null, from: null, to: null, top: null };
    expect(await auditor.post('/replay', { ...proposal, ...nulls })).toMatchObject({
      ...outcome,
      accounts: [{ account: caller.account }],
    });
    const lines = (await auditor.post('/replay?format=ndjson', proposal)).trim().split('\n');
    expect(lines.slice(-2).map((line) => JSON.parse(line))).toMatchObject([
      { progress: { attempts: 5, fraction: 1 } },
      { result: outcome },
    ]);
  });

  test('paging neither skips nor repeats while calls go on', async () => {
    const caller = await newCaller('pro');
    const earlier = ids(await inParallel(40, () => ask(caller, textParts('hi'))));
    let isPaging = true;
    const traffic = inParallel(2, async () => {
      while (isPaging) await ask(caller, textParts('hi'));
    });
    try {
      for (const path of ['/calls', '/tasks']) {
        const paged = ids(await auditor.all(path, { account: caller.account, limit: 7 }));
        expect(new Set(paged).size).toBe(paged.length);
        expect(paged).toEqual(expect.arrayContaining(earlier));
      }
    } finally {
      isPaging = false;
      await traffic;
    }
  });

  test('a task past its retention is gone before it is purged', async () => {
    await gateway.stop();
    gateway.configure({ ...config, retention: { tasks: '1s', purgeEvery: '24h' } });
    await gateway.serve();
    const caller = await newCaller('pro');
    const task = await ask(caller, textParts('fleeting'));
    await eventually(
      async () => (await auditor.request('GET', `/tasks/${task.id}`)).status === 404,
    );
    expect(await auditor.all('/tasks', { q: 'fleeting' })).toEqual([]);
    expect(await auditor.all('/calls', { account: caller.account })).toMatchObject([
      { taskStored: false },
    ]);
  });
});
