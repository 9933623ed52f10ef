import { newOperator } from '../support/gateway.js';
import { startIdentityProvider, Visitor } from '../support/identity-provider.js';
import { startSkill } from '../support/mock-skill.js';

/** A skill service, an identity provider, and a configuration that uses both. */
export async function startSurroundings(publicUrl) {
  const [skill, provider] = [
    await startSkill(),
    await startIdentityProvider(`${publicUrl}/portal`),
  ];
  const { issuer, clientId, clientSecret } = provider.operators;
  const url = `${skill.url}/echo`;
  const configWith = ({ signIn, ...auth } = {}) => ({
    name: 'Reference desk',
    publicUrl,
    upgradeUrl: 'https://shop.example.com/plans?for={caller.account}',
    unit: 'USD',
    auth: {
      ...{ issuer, audience: publicUrl, accountClaim: 'email', planClaim: 'groups' },
      planMap: { pro: 'platform', basic: 'compliance' },
      signIn: { clientId, clientSecret, keys: true, ...signIn },
      ...auth,
    },
    plans: {
      basic: { default: '2/hour' },
      prepaid: { default: '60/minute', total: '0 USD/month' },
      tiny: { default: '60/minute', total: '0.1 USD/month' },
      pro: {
        default: ['1000/hour', '3/hour per member'],
        heavy: 'unlimited',
        total: '5 USD/month',
      },
    },
    rules: [{ name: 'reviewed', when: 'text == "needs review"', then: 'approve' }],
    skills: {
      search: { url, cost: 0.25, description: 'Finds <b>passages</b> in the library.' },
      define: { url, description: 'Looks up a word.' },
      summarize: { url, pool: 'heavy', cost: { max: 1, per: { 'usage.tokens': 0.001 } } },
    },
  });
  const close = () => Promise.all([skill.close(), provider.close()]);
  return { skill, provider, issuer, configWith, close };
}

/** Resolves to the key's view, which also serves as a caller. */
export async function newKey(gateway, terms) {
  const { body } = await gateway.admin(await newOperator('admin'), 'POST', '/keys', terms);
  return { ...body, token: body.key };
}

/** A browser with no pages, at the portal of the gateway at `url`. */
export class Customer extends Visitor {
  constructor(readonly url) {
    super();
  }

  post(path, fields, headers = { origin: new URL(this.url).origin }) {
    const body = new URLSearchParams(fields);
    return this.fetch(this.url + path, { method: 'POST', headers, body });
  }

  async withKey({ key }) {
    const { status } = await this.post('/portal/sign-in', { key });
    if (status !== 303) throw new Error(`The sign-in got HTTP ${status}`);
    return this;
  }

  /** Resolves to the gateway's reply when the provider sends `id` back. */
  async atIssuer(issuer, id, next = '') {
    const start = `${this.url}/portal/sign-in/issuer?${new URLSearchParams({ issuer, next })}`;
    return this.fetch(await this.callbackFrom(new URL(start), id));
  }

  /** Asks as the portal's script does. */
  async api(path, method = 'GET', fields?) {
    const headers = { accept: 'application/json', 'sec-fetch-site': 'same-origin' };
    const options = { method, headers, body: JSON.stringify(fields) };
    const reply = await this.fetch(`${this.url}/portal/api/${path}`, options);
    return { status: reply.status, body: await reply.json().catch(() => undefined) };
  }
}
