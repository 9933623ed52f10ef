// A customer's browser and app: the portal's sign-in, and OAuth's code flow.
import { hash, randomBytes } from 'node:crypto';

const REDIRECT = 'http://127.0.0.1/callback';

async function post({ url }, path, fields, cookie = '') {
  const body = new URLSearchParams(fields);
  const headers = { origin: url, cookie };
  const response = await fetch(url + path, { method: 'POST', body, headers, redirect: 'manual' });
  if (response.status >= 400) throw new Error(`${path} gave: ${await response.text()}`);
  return response;
}

/** Resolves to the cookie of a session in the portal. */
export async function signIn(gateway, key) {
  return (await post(gateway, '/portal/sign-in', { key })).headers.get('set-cookie').split(';')[0];
}

/** Resolves to a new app's client id. */
export async function register({ url }) {
  const body = JSON.stringify({ client_name: 'Benchmark', redirect_uris: [REDIRECT] });
  const response = await fetch(`${url}/oauth/register`, { method: 'POST', body });
  if (!response.ok) throw new Error(`No app was registered: ${await response.text()}`);
  return (await response.json()).client_id;
}

/** Allows an app as the person who is signed in, and resolves to its tokens. */
export async function authorize(gateway, clientId, cookie, choices) {
  const verifier = randomBytes(32).toString('base64url');
  const query = new URLSearchParams({
    response_type: 'code',
    client_id: clientId,
    redirect_uri: REDIRECT,
    code_challenge: hash('sha256', verifier, 'base64url'),
    code_challenge_method: 'S256',
  });
  const page = await fetch(`${gateway.url}/oauth/authorize?${query}`, { headers: { cookie } });
  const [, request] = /name="request" value="([^"]+)"/.exec(await page.text());
  const consent = { request, decision: 'allow', ...choices };
  const back = await post(gateway, '/oauth/consent', consent, cookie);
  const reply = await post(gateway, '/oauth/token', {
    grant_type: 'authorization_code',
    client_id: clientId,
    code: new URL(back.headers.get('location')).searchParams.get('code'),
    code_verifier: verifier,
  });
  return reply.json();
}

export async function refresh(gateway, clientId, { refresh_token }) {
  const fields = { grant_type: 'refresh_token', client_id: clientId, refresh_token };
  return (await post(gateway, '/oauth/token', fields)).json();
}
