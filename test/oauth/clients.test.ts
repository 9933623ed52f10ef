// The official MCP clients, given only the URL, sign a person in through a real browser. The gateway
// is behind a proxy that serves it under a path.

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { StreamableHTTPClientTransport as Http2 } from '@modelcontextprotocol/client';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { CHROMIUM, launchChromium, Tab } from '../console/support/browser.js';
import { MCP_CLIENTS } from '../support/clients.js';
import { Gateway } from '../support/gateway.js';
import { startIdentityProvider } from '../support/identity-provider.js';
import { describeIfInstalled } from '../support/installed.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { listen } from '../support/servers.js';
import { admin, App, configWith, newKey } from './support.js';

/** What an app gives the SDK: where to be called back, and somewhere to keep things. */
function newProvider(redirectUrl) {
  const kept = {};
  const provider = {
    kept,
    redirectUrl,
    clientMetadata: { client_name: 'Notes', redirect_uris: [redirectUrl] },
    redirectToAuthorization: (url) => (kept.url = url.href),
  };
  for (const name of ['ClientInformation', 'Tokens', 'CodeVerifier', 'DiscoveryState']) {
    provider[`save${name}`] = (value) => void (kept[name] = value);
    provider[name.replace(/^./, (first) => first.toLowerCase())] = () => kept[name];
  }
  return provider;
}

/** Serves a client's metadata document over https, with a certificate that it signs itself. */
async function publishDocument(redirectUrl) {
  const folder = mkdtempSync(join(tmpdir(), 'ostiary-'));
  const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost
    -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem`;
  execFileSync('openssl', options.split(/\s+/), { cwd: folder, stdio: 'pipe' });
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(`${folder}/${name}.pem`));
  const server = createServer({ key, cert }, ({ headers, url }, response) => {
    const client_id = `https://${headers.host}${url}`;
    answer(response, { client_id, client_name: 'Notes', redirect_uris: [redirectUrl] });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://localhost:${server.address().port}/client.json`;
  function close() {
    server.close();
    rmSync(folder, { recursive: true });
  }
  return { url, certificate: `${folder}/cert.pem`, close };
}

describeIfInstalled(CHROMIUM, 'an app that knows only the URL', () => {
  let gateway, skill, proxy, idp, browser, site, config, published;
  beforeAll(async () => {
    skill = await startSkill({
      callback: (_call, response) => answer(response, {}),
      // Chromium asks for this in its own time, and would log a 404 as an error.
      'favicon.ico': (_call, response) => response.writeHead(204).end(),
    });
    proxy = await listen((incoming, response) => {
      const { method, headers, url } = incoming;
      const options = { method, headers, path: url.replace(/^\/team/, '') };
      const forwarded = request(gateway.url, options, (reply) => {
        reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      });
      incoming.pipe(forwarded.on('error', () => response.destroy()));
    });
    site = { url: `${proxy.url}/team` };
    idp = await startIdentityProvider(`${site.url}/portal`);
    const { issuer, clientId, clientSecret } = idp.operators;
    const auth = {
      issuer,
      audience: site.url,
      planClaim: 'groups',
      planMap: { pro: 'platform' },
      signIn: { clientId, clientSecret, ttl: '2d' },
    };
    config = { ...configWith(skill), publicUrl: site.url, auth };
    published = await publishDocument(`${skill.url}/callback`);
    const env = { NODE_EXTRA_CA_CERTS: published.certificate };
    [gateway, browser] = await Promise.all([Gateway.start(config, env), launchChromium()]);
  });
  afterAll(() =>
    Promise.all([
      gateway.destroy(),
      browser.close(),
      idp.close(),
      proxy.close(),
      skill.close(),
      published.close(),
    ]),
  );

  async function withKey(tab, { key }) {
    await tab.field('API key').fill(key);
    await tab.field('API key').press('Enter');
  }

  /** Connects as an app does: it fails once, sends its user to the browser, and tries again. */
  async function signIn(name, useBrowser, clientMetadataUrl?) {
    const connect = MCP_CLIENTS[name];
    const authProvider = { ...newProvider(`${skill.url}/callback`), clientMetadataUrl };
    await expect(connect(site, { authProvider })).rejects.toThrow();
    const tab = await Tab.open(browser, authProvider.kept.url);
    await useBrowser(tab);
    await tab.button('Allow').click();
    await tab.page.waitForURL(`${skill.url}/callback?*`);
    const { searchParams } = new URL(tab.page.url());
    expect(tab.errors).toEqual([]);
    await tab.page.context().close();
    const url = new URL(`${site.url}/mcp`);
    if (name === '1.x') await new Http1(url, { authProvider }).finishAuth(searchParams.get('code'));
    else await new Http2(url, { authProvider }).finishAuth(searchParams);
    return { client: await connect(site, { authProvider }), kept: authProvider.kept };
  }

  const lastCallOf = async (account) =>
    (await admin(gateway, 'GET', `/calls?account=${account}`)).items[0];

  test.each(Object.keys(MCP_CLIENTS))(
    '%s signs in with a key, calls, and refreshes',
    async (name) => {
      const key = await newKey(gateway);
      const { client, kept } = await signIn(name, (tab) => withKey(tab, key));
      const spent = kept.Tokens.refresh_token;
      kept.Tokens.access_token = 'osta_stale';
      const result = await client.callTool({ name: 'write', arguments: { text: 'hello' } });
      await client.close();
      expect(result.content).toEqual([{ type: 'text', text: 'hello' }]);
      expect(kept.Tokens.refresh_token).not.toBe(spent);
      expect(await lastCallOf(key.account)).toMatchObject({
        plan: 'pro',
        client: kept.ClientInformation.client_id,
        credential: expect.stringMatching(/^grant_/),
      });
    },
  );

  test.each(['1.x', '2.x on 2026-07-28'])('%s is known by its document on https', async (name) => {
    const key = await newKey(gateway);
    const { client } = await signIn(name, (tab) => withKey(tab, key), published.url);
    await client.callTool({ name: 'write', arguments: { text: 'hello' } });
    await client.close();
    expect(await lastCallOf(key.account)).toMatchObject({ client: published.url });
  });

  test("a document is refused if its certificate is another host's", async () => {
    const app = new App(gateway, published.url.replace('localhost', '127.0.0.1'));
    expect(await (await fetch(app.authorizeUrl())).text()).toContain('CERT_ALTNAME_INVALID');
  });

  test('the consent page says who asks, and is accessible in light, in dark and on a phone', async () => {
    const key = await newKey(gateway);
    const app = await App.register(gateway);
    app.gateway = site;
    const tab = await Tab.open(browser, app.authorizeUrl(), {
      viewport: { width: 360, height: 800 },
    });
    await withKey(tab, key);
    for (const text of ['Connect Notes?', '127.0.0.1:4000', key.account]) await tab.sees(text);
    await tab.page.setViewportSize({ width: 360, height: 640 });
    const allow = await tab.button('Allow').boundingBox();
    expect(allow.y + allow.height).toBeLessThanOrEqual(640);
    for (const colorScheme of ['light', 'dark']) {
      await tab.page.emulateMedia({ colorScheme });
      expect(await tab.faults()).toEqual([]);
    }
    await tab.button('Use another account').click();
    await withKey(tab, await newKey(gateway, { account: 'another' }));
    await tab.page.getByRole('definition').getByText('another').waitFor();
    await tab.page.context().close();
  });

  test('a person signs in at the issuer and narrows the grant, which lasts while signIn does', async () => {
    const { client, kept } = await signIn('2.x on 2026-07-28', async (tab) => {
      await tab.page.getByText(/^Sign in with/).click();
      await tab.link('ada').click();
      await tab.page.getByLabel('Only read-only skills').check();
      await tab.page.getByRole('checkbox', { name: /^search/ }).check();
    });
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['search']);
    await client.callTool({ name: 'search', arguments: { text: 'hello' } });
    await client.close();
    expect(await lastCallOf('ada')).toMatchObject({ plan: 'pro', outcome: 'completed' });

    const app = new App(gateway, kept.ClientInformation.client_id);
    expect((await app.refresh(kept.Tokens)).token).toBeDefined();
    gateway.configure({ ...config, auth: { ...config.auth, signIn: undefined } });
    await admin(gateway, 'POST', '/reload', {});
    expect(
      (await gateway.post({ token: kept.Tokens.access_token }, {}, { path: '/mcp' })).status,
    ).toBe(401);
    expect((await app.refresh(kept.Tokens)).error).toBe('invalid_grant');
  });
});
