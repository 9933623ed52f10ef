import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { MockIssuer } from '../support/issuer.js';
import { openDoors } from './doors.js';

const PAGE = readFileSync('docs/authentication.md', 'utf8');
const UUID = '5f0c8a52-9d1e-4c57-8a36-0e5d4b7c2f19';

// Model-written claims in each service's shape. `notAccess` turns them into a token that the same
// service issues for another purpose.
const SERVICES = {
  Keycloak: {
    claims: {
      aud: ['ostiary', 'account'],
      sub: UUID,
      typ: 'Bearer',
      azp: 'assistant',
      scope: 'openid profile email',
      realm_access: { roles: ['offline_access', 'trial', 'corp', 'default-roles-agents'] },
      resource_access: { account: { roles: ['view-profile'] } },
    },
    caller: { account: UUID, subject: UUID, client: 'assistant', claimedPlan: 'enterprise' },
    notAccess: { typ: 'ID' },
  },
  Auth0: {
    claims: {
      aud: ['https://agents.example.com', 'https://example.eu.auth0.com/userinfo'],
      sub: 'auth0|64f1c2',
      azp: 'aB3dE5',
      scope: 'openid profile',
      org_id: 'org_9Zx',
      'https://example.com/plan': 'pro',
    },
    caller: { account: 'org_9Zx', subject: 'auth0|64f1c2', client: 'aB3dE5', claimedPlan: 'pro' },
    notAccess: { aud: 'aB3dE5' },
  },
  Okta: {
    claims: {
      ver: 1,
      aud: 'api://default',
      sub: 'user@example.com',
      uid: '00u1a2b3',
      cid: '0oa4c5d6',
      scp: ['openid', 'agents'],
      groups: ['Everyone', 'Paying Customers'],
    },
    caller: { subject: 'user@example.com', client: '0oa4c5d6', claimedPlan: 'pro' },
    notAccess: { aud: '0oa4c5d6', scp: undefined },
  },
  'Microsoft Entra ID': {
    claims: {
      ver: '2.0',
      aud: 'APPLICATION_ID',
      sub: 'pairwise-Qx7',
      oid: UUID,
      tid: 'TENANT_ID',
      azp: 'CLIENT_ID',
      scp: 'access_as_user',
      roles: ['Agents.Pro'],
    },
    caller: { account: UUID, subject: UUID, client: 'CLIENT_ID', claimedPlan: 'pro' },
    notAccess: { aud: 'CLIENT_ID' },
  },
  'Microsoft Entra ID, version 1 tokens': {
    header: { x5t: 'thumbprint' },
    claims: {
      ver: '1.0',
      aud: 'api://APPLICATION_ID',
      sub: UUID,
      oid: UUID,
      appid: 'CLIENT_ID',
      roles: ['Agents.Pro'],
    },
    caller: { account: UUID, subject: UUID, client: 'CLIENT_ID', claimedPlan: 'pro' },
    notAccess: { aud: 'CLIENT_ID' },
  },
  'Amazon Cognito': {
    header: { typ: undefined },
    claims: {
      aud: undefined,
      sub: UUID,
      token_use: 'access',
      client_id: 'APP_CLIENT_ID',
      scope: 'aws.cognito.signin.user.admin',
      'cognito:groups': ['eu-west-1_Google', 'pro'],
    },
    caller: { account: UUID, subject: UUID, client: 'APP_CLIENT_ID', claimedPlan: 'pro' },
    notAccess: { token_use: 'id', aud: 'APP_CLIENT_ID', client_id: undefined },
  },
};

function recipeFor(service) {
  const section = PAGE.split(`\n### ${service}\n`)[1];
  return parse(section.split('```yaml')[1].split('```')[0]).auth;
}

let issuer, doors;
afterEach(() => Promise.all([doors.close(), issuer.goDown()]));

test.each(Object.entries(SERVICES))('the documented recipe for %s', async (service, shape) => {
  const { claims, header, caller, notAccess } = shape;
  const recipe = recipeFor(service);
  issuer = await MockIssuer.start({ path: new URL(recipe.issuer).pathname });
  doors = await openDoors({ ...recipe, issuer: issuer.url });

  expect(await doors.knock(issuer.token(claims, header))).toMatchObject(caller);
  const other = issuer.token({ ...claims, ...notAccess }, header);
  expect(await doors.outcome(other)).toBe('unauthorized');
});
