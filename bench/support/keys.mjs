import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';

/** Resolves to a file with an API key for each of `count` accounts, made through the admin API. */
export async function keyFile({ adminUrl, secret, folder }, count) {
  const token = await signOperatorToken(secret, { name: 'bench', role: 'admin' }, 600_000);
  const keys = [];
  while (keys.length < count) {
    const response = await fetch(`${adminUrl}/admin/v1/keys`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify({ account: `account-${keys.length}`, plan: 'roomy' }),
    });
    if (!response.ok) throw new Error(`No key was made: ${await response.text()}`);
    keys.push((await response.json()).key);
  }
  const path = join(folder, 'keys');
  writeFileSync(path, keys.join('\n'));
  return path;
}
