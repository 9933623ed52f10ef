import { html } from '../../src/api/portal/html.js';
import { App, connect, Customer as Consenter } from '../oauth/support.js';
import { Gateway, newOperator, textParts } from '../support/gateway.js';
import { PEOPLE } from '../support/identity-provider.js';
import { MockIssuer } from '../support/issuer.js';
import { eventually, inParallel } from '../support/servers.js';
import { Customer, newKey, startSurroundings } from './support.js';

let gateway, around, admin;

beforeAll(async () => {
  gateway = await Gateway.create();
  around = await startSurroundings(gateway.url);
  gateway.configure(around.configWith());
  await gateway.serve();
  admin = await newOperator('admin');
});
afterAll(() => Promise.all([gateway.destroy(), around.close()]));

const visitor = () => new Customer(gateway.url);
const read = (caller, path) => gateway.post(caller, undefined, { method: 'GET', path });

async function signedInAs(id) {
  const customer = visitor();
  expect((await customer.atIssuer(around.issuer, id)).status).toBe(303);
  return customer;
}

/** Runs `work` under another configuration. */
async function under(config, work) {
  const reload = async (next) => {
    gateway.configure(next);
    expect((await gateway.admin(admin, 'POST', '/reload', {})).status).toBe(200);
  };
  await reload(config);
  await work().finally(() => reload(around.configWith()));
}

test('the html template keeps values as text, and nests markup', () => {
  const [name, nested] = [`"><b a='&'>`, [html`<i>${0}</i>`, false, null]];
  expect(html`<p title="${name}">${nested}</p>`.markup).toBe(
    '<p title="&quot;&gt;&lt;b a=&#39;&amp;&#39;&gt;"><i>0</i></p>',
  );
});

describe('signing in with a key', () => {
  test('gives a session that ends at sign-out, even for a copy of its cookie', async () => {
    const key = await newKey(gateway, { account: 'acme', subject: 'ann', plan: 'pro' });
    const [customer, copy] = [await visitor().withKey(key), visitor()];
    copy.cookies = new Map(customer.cookies);
    const { body } = await copy.api('overview');
    expect(body).toMatchObject({
      account: 'acme',
      subject: 'ann',
      plan: 'pro',
      mayMakeKeys: false,
    });
    expect((await copy.api('keys', 'POST', { name: 'more' })).status).toBe(403);

    await customer.post('/portal/sign-out', {});
    expect((await copy.api('overview')).status).toBe(401);
    const page = await copy.fetch(`${gateway.url}/portal`);
    expect(page.headers.get('location')).toBe('/portal/sign-in');
  });

  test('gives a session that ends with the key', async () => {
    const key = await newKey(gateway, { account: 'leaver' });
    const customer = await visitor().withKey(key);
    await gateway.admin(admin, 'DELETE', `/keys/${key.id}`);
    expect((await customer.api('overview')).status).toBe(401);
  });

  test("refuses wrong keys and operators' keys, logs no key, and locks nobody out", async () => {
    const good = await newKey(gateway, { account: 'patient' });
    const { key: ofOperator } = await newKey(gateway, { account: 'root', role: 'admin' });
    const wrong = [ofOperator, good.key.slice(0, -1), admin.token, ''];
    const replies = await inParallel(100, (at) =>
      visitor().post('/portal/sign-in', { key: wrong[at % wrong.length] }),
    );
    expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([401]));
    expect(replies.flatMap(({ headers }) => headers.getSetCookie())).toEqual([]);
    expect(await replies[0].text()).not.toContain(ofOperator);
    await visitor().withKey({ key: ` ${good.key}\n` });
    expect(gateway.log).not.toMatch(/ost_\w{20}/);
  });

  test("keeps 20 sessions for a key, and ends no other key's", async () => {
    const [busy, quiet] = await inParallel(2, () => newKey(gateway, { account: 'busy' }));
    const bystander = await visitor().withKey(quiet);
    const crowd = await inParallel(25, () => visitor().withKey(busy));
    const replies = await Promise.all(crowd.map((customer) => customer.api('skills')));
    expect(replies.filter(({ status }) => status === 200)).toHaveLength(20);
    expect((await bystander.api('skills')).status).toBe(200);
  });

  test.each([
    ['/oauth/authorize?state=a%20b&to=//x', '/oauth/authorize?state=a%20b&to=//x'],
    ...['//example.com', '/\\example.com', 'https://example.com', '/.//x', '/a?b\r\nc: d'].map(
      (next) => [next, '/portal'],
    ),
  ])('leads from next=%j to %s', async (next, location) => {
    const { key } = await newKey(gateway, { account: 'traveller' });
    const reply = await visitor().post('/portal/sign-in', { key, next });
    expect(reply.headers.get('location')).toBe(location);
  });
});

describe('the pages', () => {
  test('have no CORS, cannot be framed, and are never cached', async () => {
    const customer = await visitor().withKey(await newKey(gateway, { account: 'reader' }));
    for (const path of ['', '/sign-in', '/callback', '/api/overview']) {
      const { headers } = await customer.fetch(`${gateway.url}/portal${path}`);
      expect(headers.get('access-control-allow-origin')).toBeNull();
      expect(headers.get('x-frame-options')).toBe('DENY');
      expect(headers.get('cache-control')).toBe('no-store');
    }
  });

  test.each([
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
    { 'sec-fetch-site': 'same-site' },
  ])('refuse a post with %j', async (headers) => {
    const key = await newKey(gateway, { account: 'target' });
    const customer = await visitor().withKey(key);
    for (const path of ['/portal/sign-in', '/portal/sign-out', '/portal/api/keys']) {
      expect((await customer.post(path, { key: key.key }, headers)).status).toBe(403);
    }
    expect((await customer.api('overview')).status).toBe(200);
  });

  test('are gone without `portal` or `signIn`, while programs keep their routes', async () => {
    const key = await newKey(gateway, { account: 'program', plan: 'basic' });
    await under({ ...around.configWith(), auth: undefined }, async () => {
      expect((await gateway.get('/portal/sign-in')).status).toBe(404);
      expect((await read(key, '/api/v1/skills')).status).toBe(200);
    });
  });
});

describe('signing in at an issuer', () => {
  test("takes the account and plan from UserInfo, by the entry's rules", async () => {
    const customer = visitor();
    const next = `/oauth/authorize?state=${'%2F'.repeat(900)};x`;
    const reply = await customer.atIssuer(around.issuer, 'ben', next);
    expect(decodeURIComponent(reply.headers.get('location'))).toBe(decodeURIComponent(next));
    const { body } = await customer.api('overview');
    expect(body).toMatchObject({ account: 'ben@example.com', subject: 'ben', plan: 'basic' });
  });

  test('fails if the person declines, or another browser brings the answer', async () => {
    expect((await visitor().atIssuer(around.issuer, 'nobody')).status).toBe(403);
    const start = new URL(`/portal/sign-in/issuer?issuer=${around.issuer}`, gateway.url);
    const [callback, other] = [await visitor().callbackFrom(start, 'ben'), visitor()];
    await other.fetch(start);
    expect((await other.fetch(callback)).status).toBe(400);
    expect((await other.api('overview')).status).toBe(401);
  });

  test('can be as someone else after a sign-out', async () => {
    const customer = await signedInAs('ben');
    await customer.post('/portal/sign-out', {});
    const { headers } = await customer.fetch(
      `${gateway.url}/portal/sign-in/issuer?issuer=${around.issuer}`,
    );
    expect(new URL(headers.get('location')).searchParams.get('prompt')).toBe('login');
  });

  test('fails while UserInfo is down, as the account would be wrong', async () => {
    around.provider.intercept = ({ url }, response) =>
      url === '/me' && response.writeHead(503).end();
    const reply = await visitor().atIssuer(around.issuer, 'ben');
    around.provider.intercept = undefined;
    expect(reply.status).toBe(503);
  });

  test('needs the required scopes', async () => {
    await under(around.configWith({ requiredScopes: ['email'] }), () => signedInAs('ben'));
    await under(around.configWith({ requiredScopes: ['unheard-of'] }), async () => {
      expect((await visitor().atIssuer(around.issuer, 'ben')).status).toBe(403);
    });
  });

  test('gives a session that ends when the entry loses its `signIn`', async () => {
    const customer = await signedInAs('ben');
    const config = { ...around.configWith(), portal: true };
    delete config.auth.signIn;
    await under(config, async () => expect((await customer.api('overview')).status).toBe(401));
  });
});

describe('a grant made at an issuer', () => {
  async function grantOf(id) {
    const { cookies } = await signedInAs(id);
    const app = await App.register(gateway);
    return { app, tokens: await app.connect(Object.assign(new Consenter(), { cookies })) };
  }

  test('tells a service its claims', async () => {
    const skills = {
      mail: { url: `${around.skill.url}/echo`, headers: { who: '{caller.claims.email}' } },
    };
    await under(
      {
        ...around.configWith(),
        plans: { basic: { default: '9/hour' }, pro: { default: '9/hour' } },
        skills,
      },
      async () => {
        await gateway.send((await grantOf('ben')).tokens, 'mail');
        expect(around.skill.calls.at(-1).headers.who).toBe('ben@example.com');
      },
    );
  });

  test('stops working when `ttl` is shortened to less than its age', async () => {
    const { app, tokens } = await grantOf('ben');
    expect((await read(tokens, '/api/v1/skills')).status).toBe(200);
    await under(around.configWith({ signIn: { ttl: '1s' } }), async () => {
      await eventually(async () => (await read(tokens, '/api/v1/skills')).status === 401);
      expect((await app.refresh(tokens)).error).toBe('invalid_grant');
    });
  });
});

test("of several issuers, none is sent another's code", async () => {
  const other = await MockIssuer.start();
  const endpoints = ['authorization_endpoint', 'token_endpoint', 'jwks_uri'];
  const metadata = Object.fromEntries(endpoints.map((name) => [name, `${other.url}/token`]));
  other.override = (_request, response) =>
    response.end(JSON.stringify({ issuer: other.url, ...metadata }));
  const config = around.configWith();
  const second = { ...other.auth, name: 'other', signIn: config.auth.signIn };
  await under({ ...config, auth: [config.auth, second] }, async () => {
    const customer = visitor();
    const { headers } = await customer.fetch(
      `${gateway.url}/portal/sign-in/issuer?issuer=${other.url}`,
    );
    const asked = new URL(headers.get('location')).searchParams;
    expect(asked.get('redirect_uri')).toBe(`${gateway.url}/portal/callback/other`);
    const answer = `?code=a-code&state=${asked.get('state')}`;
    expect((await customer.fetch(`${gateway.url}/portal/callback${answer}`)).status).toBe(403);
    expect(other.requests.token).toBe(0);
    await customer.fetch(asked.get('redirect_uri') + answer);
    expect(other.requests.token).toBe(1);
    await signedInAs('ben');
  });
  await other.goDown();
});

describe('own keys', () => {
  const planOf = async (token) => (await read({ token }, '/api/v1/usage')).body.plan;
  const make = async (customer, name) => (await customer.api('keys', 'POST', { name })).body.key;

  test('have the plan of the latest sign-in, whichever session makes them', async () => {
    PEOPLE.eve = { email: 'eve@example.com', groups: ['platform'] };
    const older = await signedInAs('eve');
    const first = await make(older, 'laptop');
    expect(await planOf(first)).toBe('pro');

    PEOPLE.eve.groups = ['compliance'];
    await signedInAs('eve');
    expect([await planOf(first), await planOf(await make(older, 'later'))]).toEqual([
      'basic',
      'basic',
    ]);
  });

  test('pause `ttl` after it, also once rotated, and resume at the next', async () => {
    PEOPLE.fay = { email: 'fay@example.com', groups: ['platform'] };
    const key = await make(await signedInAs('fay'), 'script');
    const { body: rotated } = await gateway.admin(admin, 'POST', `/keys/${key}/rotate`, {});
    await under(around.configWith({ signIn: { ttl: '1s' } }), async () => {
      await signedInAs('fay');
      for (const token of [key, rotated.key]) {
        await eventually(async () => /paused/.test((await read({ token }, '/api/v1/usage')).raw));
      }
    });
    const listed = await gateway.admin(admin, 'GET', '/keys?account=fay@example.com');
    expect(listed.body.items.map(({ status }) => status)).toEqual(['paused', 'paused']);
    await signedInAs('fay');
    expect(await planOf(rotated.key)).toBe('pro');
  });

  test("are bounded, recorded, and beyond another member's reach", async () => {
    const [ada, colleague] = [await signedInAs('ada'), await signedInAs('dee')];
    const replies = await inParallel(12, () => ada.api('keys', 'POST', { name: 'job' }));
    expect(replies.filter(({ status }) => status === 409)).toHaveLength(2);
    const [{ id }] = (await ada.api('keys')).body;
    expect((await colleague.api('overview')).body.account).toBe('ada@example.com');
    expect((await colleague.api('keys')).body).toEqual([]);
    expect((await colleague.api(`keys/${id}`, 'DELETE')).status).toBe(404);
    expect((await ada.api(`keys/${id}`, 'DELETE')).status).toBe(204);

    const { body } = await gateway.admin(
      admin,
      'GET',
      '/changes?account=ada@example.com&kind=write',
    );
    expect(body.items).toHaveLength(11);
    const revocation = { action: 'key.revoke', role: 'customer', target: id };
    expect(body.items[0]).toMatchObject({ ...revocation, after: { subject: 'ada' } });
  });
});

describe('what a member sees', () => {
  let mine, theirs;
  beforeAll(async () => {
    const terms = { account: 'team', plan: 'pro' };
    mine = await newKey(gateway, { ...terms, subject: 'me', name: 'Nightly job' });
    theirs = await newKey(gateway, { ...terms, subject: 'colleague' });
    for (const skill of ['search', 'define']) await gateway.send(mine, skill);
    await inParallel(4, () => gateway.send(theirs, 'define'));
  });

  test('is their own calls, in pages', async () => {
    const { body: first } = await read(mine, '/api/v1/calls?limit=1&subject=colleague');
    const { body: second } = await read(mine, `/api/v1/calls?cursor=${first.next}`);
    expect(first.items).toMatchObject([{ skill: 'define', outcome: 'completed', cost: '0' }]);
    expect(second).toMatchObject({ items: [{ cost: '0.25', app: 'Nightly job' }], next: null });
  });

  test("is the account's use, and only their own of a limit per member", async () => {
    const { body } = await (await visitor().withKey(mine)).api('overview');
    expect(body.pools).toMatchObject([
      { pool: 'default', limits: [{ used: 5 }, { scope: 'member', used: 2 }] },
      { pool: 'heavy', limits: [] },
      { pool: 'total', limits: [{ used: '0.25' }] },
    ]);
    expect(JSON.stringify(body)).not.toContain('colleague');
  });

  test('is the skills of their plan, with prices, in pages', async () => {
    const { body: first } = await read(mine, '/api/v1/skills?limit=2');
    const { body: second } = await read(mine, `/api/v1/skills?cursor=${first.next}`);
    const costs = [...first.items, ...second.items].map(({ id, cost }) => `${id} ${cost}`);
    expect(costs).toEqual(['define 0', 'search 0.25', 'summarize 1']);
    const basic = await newKey(gateway, { account: 'small', plan: 'basic' });
    expect((await read(basic, '/api/v1/skills')).body.items).toHaveLength(2);
  });

  test("is narrowed by a key's skills", async () => {
    const terms = { account: 'team', subject: 'me', plan: 'pro', skills: ['search'] };
    const customer = await visitor().withKey(await newKey(gateway, terms));
    expect((await customer.api('skills')).body.items).toMatchObject([{ id: 'search' }]);
    expect((await customer.api('calls')).body.items).toMatchObject([{ skill: 'search' }]);
  });

  test('is their own requests for approval', async () => {
    const ask = (key) => gateway.send(key, 'summarize', { parts: textParts('needs review') });
    const asker = await newKey(gateway, { account: 'team', subject: 'asker', plan: 'pro' });
    const [{ error }] = [await ask(asker), await ask(theirs)];
    const { body } = await (await visitor().withKey(asker)).api('overview');
    expect(body.approvals).toMatchObject([{ id: error.data.approvalId, skill: 'summarize' }]);
  });

  test('is their own grants, or only its own for a key that names its skills', async () => {
    const terms = { account: 'team', subject: 'connector', plan: 'pro' };
    const whole = await newKey(gateway, terms);
    const narrow = await newKey(gateway, { ...terms, skills: ['search'] });
    for (const key of [whole, narrow, theirs]) await connect(gateway, key);
    const [ofWhole, ofNarrow] = [await visitor().withKey(whole), await visitor().withKey(narrow)];
    const { body: grants } = await ofWhole.api('grants');
    expect(grants).toMatchObject([{ keyId: narrow.id }, { keyId: whole.id }]);
    expect((await ofNarrow.api('grants')).body).toEqual([grants[0]]);
    for (const outsider of [ofNarrow, await visitor().withKey(theirs)]) {
      expect((await outsider.api(`grants/${grants[1].id}`, 'DELETE')).status).toBe(404);
    }
  });

  test('needs a token, and a bad query names its field', async () => {
    expect((await read(null, '/api/v1/calls')).status).toBe(401);
    for (const query of ['calls?limit=0', 'calls?cursor=x', 'skills?cursor=x']) {
      const { status, body } = await read(mine, `/api/v1/${query}`);
      expect([status, body.detail]).toEqual([400, expect.stringMatching(/^(limit|cursor): /)]);
    }
  });
});
