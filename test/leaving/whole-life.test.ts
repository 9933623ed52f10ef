// Customers who have used every feature are forgotten, and a real dump is searched for them.

import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { purgeForgottenIds } from '../../src/identity/pseudonyms/purge.js';
import { folderNameOf } from '../../src/upstreams/mcp/stdio/caller-folders.js';
import { postgresTool } from '../fixtures/postgres-tool.js';
import { App, Customer as Consenter } from '../oauth/support.js';
import { Customer, newKey, startSurroundings } from '../portal/support.js';
import { describeOnPostgres, open } from '../support/databases.js';
import { Gateway, newOperator, textParts } from '../support/gateway.js';
import { MockIssuer } from '../support/issuer.js';
import { eventually } from '../support/servers.js';

const ADA = 'ada@example.com';
const ODD = `Zoë "q" O'Nëil\\株`;
const path = (account, rest = '') => `/accounts/${encodeURIComponent(account)}${rest}`;

describeOnPostgres('a whole life', (database) => {
  let gateway, around, issuer, operator, env;

  async function admin(method, url, body?) {
    const reply = await gateway.admin(operator, method, url, body);
    if (reply.status !== 200) throw new Error(`${method} ${url}: ${reply.raw}`);
    return reply.body;
  }
  const dumped = (pattern) =>
    postgresTool('pg_dump', ['--data-only', env.DATABASE_URL])
      .split('\n')
      .filter((line) => pattern.test(line));
  const bill = async () => (await admin('GET', '/usage?groupBy=skill')).items;

  async function signIn() {
    const customer = new Customer(gateway.url);
    await customer.atIssuer(around.issuer, 'ada');
    return customer;
  }

  async function grantFor(customer) {
    const consenter = new Consenter();
    consenter.cookies = customer.cookies;
    const app = await App.register(gateway);
    return { app, tokens: await app.connect(consenter) };
  }

  /** Leaves the ids in as many records as a caller and an operator can. */
  async function live(caller, account, subject) {
    const [named, ask] = [new URLSearchParams({ account, subject }), textParts('needs review')];
    await admin('PUT', path(account, '/pools/total'), { limits: '0 USD/month' });
    await admin('POST', path(account, '/credits'), { amount: '5', id: `for ${subject}` });
    expect((await gateway.send(caller, 'search')).status).toBe(200);
    const { approvalId } = (await gateway.send(caller, 'define', { parts: ask })).error.data;
    await admin('GET', `/approvals/${approvalId}`);
    await admin('POST', `/approvals/${approvalId}/approve`);
    const [call] = (await admin('GET', `/calls?${named}&outcome=completed`)).items;
    await admin('GET', `/calls/${call.id}`);
    await admin('POST', `/calls/${call.id}/refund`);
    await admin('GET', `/tasks/${call.taskId}`);
    for (const list of ['calls', 'tasks', 'usage', 'grants']) {
      await admin('GET', `/${list}?${named}&format=ndjson`);
    }
    await admin('PUT', path(account, '/legal-hold'), { subject, reason: 'a dispute' });
    await admin('DELETE', path(account, `/legal-hold?${new URLSearchParams({ subject })}`));
    await admin('DELETE', path(account, `/credits/${encodeURIComponent(`for ${subject}`)}`));
    await admin('PATCH', path(account, `/members/${encodeURIComponent(subject)}`), {
      suspended: true,
    });
  }

  beforeAll(async () => {
    env = await database.env();
    gateway = await Gateway.create({}, env);
    around = await startSurroundings(gateway.url);
    const secret = `whsec_${Buffer.alloc(32).toString('base64')}`;
    const url = `${around.skill.url}/status/500`;
    const webhooks = [
      { name: 'down', url, secret, events: ['calls', 'change', 'quota.threshold'] },
    ];
    issuer = await MockIssuer.start();
    const config = around.configWith();
    const auth = [config.auth, { ...issuer.auth, name: 'other' }];
    gateway.configure({ ...config, auth, webhooks });
    await gateway.serve();
    operator = await newOperator('admin');
  });

  afterAll(() => Promise.all([gateway?.destroy(), around?.close(), issuer?.goDown()]));

  test('someone who signed in at an issuer is suspended, and then leaves no trace', async () => {
    const customer = await signIn();
    const ownKey = { token: (await customer.api('keys', 'POST', { name: 'Ada’s' })).body.key };
    const { app, tokens } = await grantFor(customer);
    await live(tokens, ADA, 'ada');
    for (const caller of [tokens, ownKey]) {
      expect((await gateway.send(caller, 'define')).raw).toContain('the member is suspended');
    }
    expect((await customer.api('overview')).body.isOnlyMemberSuspended).toBe(true);
    const traces = /ada@example|(^|[\t" ])ada($|[\t" ])|Ada’s/;
    expect(dumped(traces).length).toBeGreaterThan(15);
    const before = await bill();

    const forgetting = admin('POST', path(ADA, '/forget'));
    await eventually(async () => (await customer.api('overview')).status !== 200);
    expect((await customer.api('keys', 'POST', { name: 'Ada’s last' })).status).toBe(401);
    expect(await forgetting).toMatchObject({ revoked: 2 });

    expect((await gateway.send(ownKey, 'define')).status).toBe(401);
    expect((await gateway.send(tokens, 'define')).status).toBe(401);
    expect((await app.refresh(tokens)).error).toBe('invalid_grant');
    expect(await bill()).toEqual(before);
    await admin('GET', `/calls?account=${ADA}&subject=ada`);
    expect(dumped(traces)).toEqual([]);
    expect((await (await signIn()).api('overview')).body.isOnlyMemberSuspended).toBe(true);
  });

  test("a program with an issuer's token leaves no trace, even by calling again", async () => {
    const token = issuer.token({ sub: 'night-bot', client_id: 'night-bot', plan: 'pro' });
    await gateway.send({ token }, 'define');
    const [{ account, subject }] = (await admin('GET', '/calls')).items;
    expect(subject).toContain('night-bot');
    await live({ token }, account, subject);
    await admin('POST', path(account, '/forget'));
    expect((await gateway.send({ token }, 'define')).raw).toContain('the member is suspended');
    expect(dumped(/night-bot/)).toEqual([]);
  });

  test('an id with quotes and letters of other scripts leaves no trace', async () => {
    const terms = { account: 'firm', subject: ODD, plan: 'pro', name: ODD };
    await newKey(gateway, { account: 'firm', name: `shared with ${ODD}` });
    await live(await newKey(gateway, terms), 'firm', ODD);
    await live(
      await newKey(gateway, { account: `${ODD} Ltd`, plan: 'pro' }),
      `${ODD} Ltd`,
      `${ODD} Ltd`,
    );
    await admin('POST', path('firm', '/forget'), { subject: ODD });
    await admin('POST', path(`${ODD} Ltd`, '/forget'));

    for (const [account, subject] of [
      ['firm', ODD],
      [`${ODD} Ltd`, `${ODD} Ltd`],
    ]) {
      await admin('GET', `/approvals?${new URLSearchParams({ account, subject })}`);
      const add = (id) => admin('POST', path(account, '/credits'), { amount: '5', id });
      expect((await add(`for ${subject}`)).changed).toBe(false);
      if (account === 'firm') expect((await add('for another')).changed).toBe(true);
    }
    expect(dumped(/Zoë|Nëil|株/)).toEqual([]);
  });

  test("a short id takes no other's records with it", async () => {
    const caller = (account, subject) => newKey(gateway, { account, subject, plan: 'pro' });
    for (const ids of [
      ['team', 'al'],
      ['team', 'al-b'],
      ['team', 'sal'],
      ['al', 'al'],
    ]) {
      await gateway.send(await caller(...ids), 'search');
    }
    await newKey(gateway, { account: 'team', subject: 'al-b', name: 'al-b, al@x.test and sal' });
    await admin('POST', path('team', '/credits'), { amount: '1', id: 'al-2027' });
    const { subject } = await admin('POST', path('team', '/forget'), { subject: 'al' });

    const subjectsIn = async (account) =>
      (await admin('GET', `/calls?account=${account}`)).items.map((call) => call.subject).sort();
    expect(await subjectsIn('team')).toEqual(['al-b', subject, 'sal']);
    expect(await subjectsIn('al')).toEqual(['al']);
    expect((await admin('GET', '/keys?account=team')).items[0].name).toBe(
      'al-b, al@x.test and sal',
    );
    const again = await admin('POST', path('team', '/credits'), { amount: '1', id: 'al-2027' });
    expect(again.changed).toBe(false);
  });

  test('an id that is given a key again can be forgotten again', async () => {
    const key = await newKey(gateway, { account: `${ODD} Ltd`, subject: 'new', plan: 'pro' });
    expect((await gateway.send(key, 'define')).status).toBe(200);
    await admin('POST', path(`${ODD} Ltd`, '/forget'));
    expect(dumped(/Zoë|Nëil|株/)).toEqual([]);
    expect(await gateway.cli(['verify'])).toMatchObject({ code: 0 });
  });

  test('a replica that was down removes the private folder when it starts', async () => {
    const replica = await Gateway.create(around.configWith(), env);
    const [gone, kept] = ['idle', 'team'].map((account) =>
      join(replica.folder, '.ostiary', 'callers', folderNameOf(account)),
    );
    for (const folder of [gone, kept]) mkdirSync(folder, { recursive: true, mode: 0o700 });
    await admin('PATCH', path('idle'), { plan: 'pro' });
    await admin('POST', path('idle', '/forget'));
    try {
      await replica.serve();
      expect([existsSync(gone), existsSync(kept)]).toEqual([false, true]);
    } finally {
      await replica.destroy();
    }
  });

  test('digests are purged once they are old, unless they keep a suspension or use', async () => {
    const opened = await open({ databaseUrl: env.DATABASE_URL });
    const { adminPrisma } = opened;
    const leftBy = async (time) => {
      await purgeForgottenIds(adminPrisma, time);
      return adminPrisma.forgottenId.count();
    };
    try {
      expect(await leftBy(0)).toBe(6);
      expect(await leftBy(Date.now())).toBe(5);
      await adminPrisma.usageDay.deleteMany();
      expect(await leftBy(Date.now())).toBe(4);
    } finally {
      await opened.close();
    }
    expect((await (await signIn()).api('overview')).body.suspended).toBe(true);
  });

  test('a start with another secret says that forgotten ids are no longer recognised', async () => {
    const warning = 'forgotten under another secret';
    expect(gateway.log).not.toContain(warning);
    const other = await Gateway.start(around.configWith(), {
      ...env,
      OSTIARY_SECRET: 'x'.repeat(40),
    });
    await other.destroy();
    expect(other.log).toContain(warning);
  });
});
