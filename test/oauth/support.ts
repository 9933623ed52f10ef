import { hash, randomBytes, randomUUID } from 'node:crypto';
import { newOperator } from '../support/gateway.js';
import { Visitor } from '../support/identity-provider.js';

export const REDIRECT = 'http://127.0.0.1:4000/callback';

const formOf = (fields) =>
  new URLSearchParams(
    Object.entries(fields).flatMap(([name, value]) =>
      [value ?? []].flat().map((one) => [name, one]),
    ),
  );

export async function admin(gateway, method, path, body?) {
  const reply = await gateway.admin(await newOperator('admin'), method, path, body);
  if (reply.status >= 400) throw new Error(`${method} ${path}: ${reply.raw}`);
  return reply.body;
}

export const newKey = (gateway, terms = {}) =>
  admin(gateway, 'POST', '/keys', { account: randomUUID(), plan: 'pro', ...terms });

export function postForm(gateway, path, fields, headers = {}) {
  return gateway.post(null, formOf(fields).toString(), {
    path,
    headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
  });
}

export function register(gateway, metadata = {}) {
  const body = { client_name: 'Notes', redirect_uris: [REDIRECT], ...metadata };
  return gateway.post(null, body, { path: '/oauth/register' });
}

/** A person at a browser that has no pages. */
export class Customer extends Visitor {
  static async withKey(gateway, { key }) {
    const customer = new Customer();
    await customer.submit(gateway, '/portal/sign-in', { key });
    return customer;
  }

  submit(gateway, path, fields, origin = new URL(gateway.publicUrl ?? gateway.url).origin) {
    const options = { method: 'POST', body: formOf(fields), headers: { origin } };
    return this.fetch(gateway.url + path, options);
  }

  /** The encrypted request in the form of the consent page. */
  async consentForm(url) {
    const page = await (await this.fetch(url)).text();
    return { request: /name="request" value="([^"]+)"/.exec(page)[1] };
  }
}

/** An OAuth client that makes each request by hand. */
export class App {
  verifier = randomBytes(32).toString('base64url');

  constructor(gateway, id) {
    Object.assign(this, { gateway, id });
  }

  static async register(gateway, metadata?) {
    return new App(gateway, (await register(gateway, metadata)).body.client_id);
  }

  authorizeUrl(changes = {}) {
    const query = formOf({
      response_type: 'code',
      client_id: this.id,
      redirect_uri: REDIRECT,
      code_challenge: hash('sha256', this.verifier, 'base64url'),
      code_challenge_method: 'S256',
      state: 'a b&c',
      ...changes,
    });
    return `${this.gateway.url}/oauth/authorize?${query}`;
  }

  /** Resolves to the URL to which the customer is sent back. */
  async ask(customer, { resource, ...choices } = {}) {
    const form = await customer.consentForm(this.authorizeUrl({ resource }));
    const fields = { ...form, decision: 'allow', ...choices };
    const reply = await customer.submit(this.gateway, '/oauth/consent', fields);
    return new URL(reply.headers.get('location'));
  }

  redeem(back, changes = {}, gateway = this.gateway) {
    return postForm(gateway, '/oauth/token', {
      grant_type: 'authorization_code',
      client_id: this.id,
      code: back.searchParams.get('code'),
      code_verifier: this.verifier,
      redirect_uri: REDIRECT,
      ...changes,
    });
  }

  async refresh({ refresh_token }, changes = {}, gateway = this.gateway) {
    const fields = { grant_type: 'refresh_token', client_id: this.id, refresh_token, ...changes };
    const { body } = await postForm(gateway, '/oauth/token', fields);
    return { ...body, token: body.access_token };
  }

  /** Resolves to the tokens, which also serve as a caller. */
  async connect(customer, choices?) {
    const { body } = await this.redeem(await this.ask(customer, choices));
    return { ...body, token: body.access_token };
  }
}

/** A new app, connected with a key. */
export async function connect(gateway, key, choices?) {
  const app = await App.register(gateway);
  return { app, tokens: await app.connect(await Customer.withKey(gateway, key), choices) };
}

export function mcp(gateway, caller, path, method = 'tools/list', params = {}) {
  const headers = {
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': '2025-11-25',
  };
  return gateway.rpc(caller, method, params, { path, headers });
}

export const configWith = (skill) => ({
  name: 'Acme Skills',
  portal: true,
  plans: { pro: { default: '1000/minute' } },
  skills: {
    read: { url: `${skill.url}/echo`, readOnly: true },
    search: { url: `${skill.url}/echo`, readOnly: true },
    write: { url: `${skill.url}/echo` },
  },
});
