import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';
import { runCommand } from './gateway.mjs';

/** Resolves to the JSON that the admin API answers, and rejects if it refuses. */
export async function askAdmin({ adminUrl, secret }, method, path, body) {
  const token = await signOperatorToken(secret, { name: 'bench', role: 'admin' }, 60_000);
  const response = await fetch(`${adminUrl}/admin/v1${path}`, {
    method,
    headers: {
      authorization: `Bearer ${token}`,
      ...(body && { 'content-type': 'application/json' }),
    },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${method} ${path} gave: ${await response.text()}`);
  return response.json();
}

/** Runs a line of `ostiary` against a gateway. */
export function command({ adminUrl, secret, folder }, line) {
  const env = { OSTIARY_SECRET: secret, OSTIARY_ADMIN_PORT: new URL(adminUrl).port };
  runCommand(folder, line.split(' '), env);
}
