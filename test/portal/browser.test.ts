// The portal as a company would run it: two replicas, behind nginx, under a path.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHROMIUM, launchChromium, Tab } from '../console/support/browser.js';
import { connect } from '../oauth/support.js';
import { nginx, NGINX } from '../shipping/compose.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newOperator, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually, freePort, inParallel } from '../support/servers.js';
import { newKey, startSurroundings } from './support.js';

const PHONE = { width: 360, height: 740 };

/** deploy/nginx.conf, changed for a path as the manual says. A browser's requests alternate. */
async function startProxy(port, replicas) {
  const { folder } = replicas[0];
  const config = readFileSync('deploy/nginx.conf', 'utf8')
    .replace(/^ *location \/ .*$/m, 'location / { return 404; }')
    .replaceAll('# location', 'location')
    .replaceAll('/tmp/', `${folder}/`)
    .replace('/dev/stdout', `${folder}/access.log`)
    .replace('listen 8080', `listen 127.0.0.1:${port}`)
    .replace(/gateway-(\d):8080/g, (_name, number) => new URL(replicas[number - 1].url).host)
    .replaceAll(' weight=1000', '')
    .concat('daemon off; master_process off;');
  const file = join(folder, 'nginx.conf');
  writeFileSync(file, config);
  const child = spawn(nginx, ['-c', file, '-e', 'stderr'], { stdio: 'ignore' });
  const exited = once(child, 'exit');
  return { close: () => child.kill() && exited };
}

function portalTests(database) {
  let replicas, gateway, around, proxy, browser, publicUrl, tab;

  beforeAll(async () => {
    const [port, env] = [await freePort(), await database.env()];
    publicUrl = `http://127.0.0.1:${port}/agents`;
    around = await startSurroundings(publicUrl);
    replicas = await inParallel(2, () => Gateway.start(around.configWith(), env));
    [gateway] = replicas;
    [proxy, browser] = [await startProxy(port, replicas), await launchChromium()];
    await eventually(() =>
      fetch(`${publicUrl}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
  });
  afterEach(async () => {
    await tab.page.context().close();
    expect(tab.unexpectedErrors).toEqual([]);
  });
  afterAll(async () => {
    await Promise.all([browser.close(), proxy.close(), around.close()]);
    await Promise.all(replicas.map((replica) => replica.destroy()));
  });

  async function signInWith(key) {
    await tab.field('API key').fill(key);
    await tab.button('Continue').click();
  }

  /** Checks the page in light on a desktop, and in dark on a phone. */
  async function expectNoFaults() {
    for (const [colorScheme, size] of [
      ['dark', PHONE],
      ['light', { width: 1100, height: 740 }],
    ]) {
      await tab.page.emulateMedia({ colorScheme });
      await tab.page.setViewportSize(size);
      expect(await tab.faults()).toEqual([]);
    }
  }

  test('a client finds the metadata at the root of the host', async () => {
    tab = await Tab.open(browser, `${publicUrl}/portal`);
    const wellKnown = async (path) =>
      (await fetch(new URL(`/.well-known/${path}`, publicUrl))).json();
    expect(await wellKnown('oauth-protected-resource/agents/mcp')).toMatchObject({
      resource: `${publicUrl}/mcp`,
      authorization_servers: [publicUrl, around.issuer],
    });
    expect(await wellKnown('oauth-authorization-server/agents')).toMatchObject({
      issuer: publicUrl,
      token_endpoint: `${publicUrl}/oauth/token`,
    });
  });

  test('someone with a key sees why they are limited, their calls, prices and credits', async () => {
    const terms = { account: 'R&D <team>', subject: 'ann', plan: 'pro', name: 'Nightly job' };
    const key = await newKey(gateway, terms);
    const credits = `/accounts/${encodeURIComponent(terms.account)}/credits`;
    await gateway.admin(await newOperator('admin'), 'POST', credits, {
      amount: '20',
      until: '90d',
    });
    await gateway.send(key, 'summarize', { parts: textParts('needs review') });
    for (const skill of ['search', 'search', 'define', 'define']) await gateway.send(key, skill);

    tab = await Tab.open(browser, `${publicUrl}/portal`);
    tab.allowFailedRequests();
    await signInWith('ost_mistyped');
    await tab.sees('That API key was not accepted');
    await expectNoFaults();
    await signInWith(key.key);
    await tab.sees(/You have used 3 of 3 calls per hour for each member.* There will be room in/);
    await tab.sees('20 USD', tab.region('Credits'));
    await tab.sees('R&D <team>');
    await tab.sees('summarize', tab.region('Waiting for approval'));
    const upgrade = 'https://shop.example.com/plans?for=R%26D%20%3Cteam%3E';
    expect(await tab.link('Upgrade').getAttribute('href')).toBe(upgrade);
    await expectNoFaults();

    await tab.goTo('Calls');
    const rows = await tab.rows(5);
    expect(rows[0]).toMatch(/define\s+Over a limit/);
    expect(rows[3]).toMatch(/search\s+Completed\s+Nightly job.*0\.25 USD/s);
    await expectNoFaults();

    await tab.goTo('Skills');
    await tab.sees('Finds <b>passages</b> in the library.');
    await tab.sees('0.25 USD a call');
    await expectNoFaults();

    await tab.goTo('Connect');
    await tab.button('Claude Code').click();
    await tab.sees(`claude mcp add --transport http --scope user reference-desk ${publicUrl}/mcp`);
    await expectNoFaults();

    await tab.button('Sign out').click();
    await tab.field('API key').waitFor();
    expect(tab.requests.filter((url) => !url.startsWith(`${publicUrl}/portal`))).toEqual([]);
  });

  test.each([
    ['prepaid', '0 USD in credits, which is too little for a call that may cost 0.25 USD.'],
    ['tiny', 'For 1 skill, one call may cost more than your whole budget'],
    [undefined, 'Your account has no plan'],
    ['suspended', 'Your account is suspended'],
  ])('someone whose plan is %s is told why calls are refused', async (plan, notice) => {
    const isSuspended = plan === 'suspended';
    const key = await newKey(gateway, { account: `on ${plan}`, plan: isSuspended ? 'pro' : plan });
    const path = `/accounts/${encodeURIComponent(key.account)}`;
    await gateway.admin(await newOperator('admin'), 'PATCH', path, { suspended: isSuspended });
    tab = await Tab.open(browser, `${publicUrl}/portal`);
    await signInWith(key.key);
    await tab.sees(notice);
  });

  test("someone pages through an app's calls, and revokes the app", async () => {
    const key = await newKey(gateway, { account: 'reader', plan: 'pro' });
    const { tokens } = await connect(Object.assign(gateway, { publicUrl }), key);
    for (let sent = 0; sent < 51; sent++) await gateway.send(tokens, 'summarize');

    tab = await Tab.open(browser, `${publicUrl}/portal/`);
    await signInWith(key.key);
    // The first search runs out of time before it has found a call.
    const place = [Date.now() + 60_000, '00000000-0000-0000-0000-000000000000', ''];
    const next = Buffer.from(JSON.stringify(place)).toString('base64url');
    await tab.page.route('**/portal/api/calls', (route) =>
      route.fulfill({ json: { items: [], next } }),
    );
    await tab.goTo('Calls');
    await tab.button('Show older calls').click();
    expect((await tab.rows(51)).at(-1)).toMatch(/summarize\s+Completed\s+Notes/);

    await tab.goTo('Apps');
    await tab.sees('May use all your skills. It registered itself.');
    await expectNoFaults();
    tab.page.once('dialog', (dialog) => dialog.accept());
    await tab.button('Revoke Notes').click();
    await tab.sees('You have allowed no app yet.');
    await eventually(async () => (await replicas[1].send(tokens, 'summarize')).status === 401);
  });

  test('someone from the issuer makes a key that works on each replica, and revokes it', async () => {
    tab = await Tab.open(browser, `${publicUrl}/portal`);
    await tab.page.getByRole('button', { name: /^Sign in with localhost/ }).click();
    await tab.link('ada').click();
    await tab.goTo('Keys');
    await tab.field('What it is for').fill('Laptop');
    await tab.button('Create key').click();
    const caller = { token: await tab.page.getByText(/^ost_/).innerText() };
    const statuses = async () =>
      String(
        await Promise.all(
          replicas.map(async (one) => (await one.send(caller, 'summarize')).status),
        ),
      );
    expect(await statuses()).toBe('200,200');
    await tab.button('Revoke Laptop').waitFor();
    await expectNoFaults();

    tab.page.once('dialog', (dialog) => dialog.accept());
    await tab.button('Revoke Laptop').click();
    await tab.sees('You have no keys.');
    await eventually(async () => (await statuses()) === '401,401');
  });
}

describeIfInstalled(CHROMIUM, 'the portal', () => {
  describeIfInstalled(NGINX, 'behind nginx', () =>
    describeOnPostgres('on two replicas', portalTests),
  );
});
