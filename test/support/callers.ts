import { randomUUID } from 'node:crypto';
import { signCallerToken, signOperatorToken } from '../../src/identity/tokens/local-tokens.js';

export const SECRET = 'a secret that only the tests sign with';

/** A caller with a local token, on a new account unless one is named. */
export async function newCaller(plan, { account = randomUUID(), subject = account } = {}) {
  const token = await signCallerToken(SECRET, { account, subject, plan }, 3_600_000);
  return { account, subject, token };
}

export async function newOperator(role, name = `the-${role}`) {
  return { name, token: await signOperatorToken(SECRET, { name, role }, 3_600_000) };
}
