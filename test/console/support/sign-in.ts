import { Gateway, newOperator } from '../../support/gateway.js';
import { startIdentityProvider } from '../../support/identity-provider.js';
import { eventually, inParallel } from '../../support/servers.js';

const CONFIG = {
  plans: { pro: { default: '2/hour' } },
  skills: { echo: { url: 'http://127.0.0.1/never-called' } },
};
export const SESSION = 'ostiary-session';

export const meAt = (gateway, visitor, options?) =>
  visitor.fetch(`${gateway.adminUrl}/admin/v1/me`, options);

export const logged = (gateway, text) => eventually(() => gateway.log.includes(text));

/** Two replicas whose operators sign in with an identity provider. */
export async function startReplicas(database) {
  const env = { ...(await database.env()), OSTIARY_LOG_LEVEL: 'debug' };
  const replicas = await inParallel(2, () => Gateway.create(undefined, env));
  const [first, second] = replicas;
  const provider = await startIdentityProvider(first.adminUrl);
  function configure(keys) {
    const config = { ...CONFIG, operators: { ...provider.operators, ...keys } };
    for (const gateway of replicas) gateway.configure(config);
  }
  const statuses = (visitor) =>
    Promise.all(replicas.map(async (gateway) => (await meAt(gateway, visitor)).status));

  configure({});
  await Promise.all([first.serve(), second.serve()]);
  return { provider, first, second, env, admin: await newOperator('admin'), configure, statuses };
}
