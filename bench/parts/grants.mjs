import { hash, randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keyFile } from '../support/keys.mjs';
import { besideStandard } from './shapes.mjs';

const REDIRECT = 'http://127.0.0.1/callback';

/** Goes through the code flow as a person with this key, and resolves to the access token. */
async function accessToken({ url }, clientId, key, choices) {
  const post = (path, fields, cookie = '') => {
    const body = new URLSearchParams(fields);
    const headers = { origin: url, cookie };
    return fetch(url + path, { method: 'POST', body, headers, redirect: 'manual' });
  };
  const [cookie] = (await post('/portal/sign-in', { key })).headers.get('set-cookie').split(';');
  const verifier = randomBytes(32).toString('base64url');
  const query = new URLSearchParams({
    response_type: 'code',
    client_id: clientId,
    redirect_uri: REDIRECT,
    code_challenge: hash('sha256', verifier, 'base64url'),
    code_challenge_method: 'S256',
  });
  const page = await fetch(`${url}/oauth/authorize?${query}`, { headers: { cookie } });
  const [, request] = /name="request" value="([^"]+)"/.exec(await page.text());
  const back = await post('/oauth/consent', { request, decision: 'allow', ...choices }, cookie);
  const reply = await post('/oauth/token', {
    grant_type: 'authorization_code',
    client_id: clientId,
    code: new URL(back.headers.get('location')).searchParams.get('code'),
    code_verifier: verifier,
  });
  return (await reply.json()).access_token;
}

/** Calls with grants, beside calls with the API keys that made them. */
export async function grants(stage, options) {
  const gateway = await stage.startGateway('grants', { portal: true });
  const keys = await keyFile(gateway, 200);
  const registration = await fetch(`${gateway.url}/oauth/register`, {
    method: 'POST',
    body: JSON.stringify({ client_name: 'Benchmark', redirect_uris: [REDIRECT] }),
  });
  const { client_id: clientId } = await registration.json();

  async function tokenFile(name, choices) {
    const tokens = [];
    for (const key of readFileSync(keys, 'utf8').split('\n')) {
      tokens.push(await accessToken(gateway, clientId, key, choices));
    }
    const path = join(gateway.folder, name);
    writeFileSync(path, tokens.join('\n'));
    return path;
  }

  return besideStandard({ ...stage, tokens: keys }, options, gateway, {
    whole: { name: 'Grants, beside keys', tokens: await tokenFile('whole'), least: 0.9 },
    narrowed: {
      name: 'Narrowed grants, beside keys',
      tokens: await tokenFile('narrowed', { service: 'small' }),
      least: 0.9,
    },
  });
}
