import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { askAdmin } from './operator.mjs';

/** Resolves to a file with an API key for each of `count` accounts, made through the admin API. */
export async function keyFile(gateway, count) {
  const keys = [];
  while (keys.length < count) {
    const owner = { account: `account-${keys.length}`, plan: 'roomy' };
    keys.push((await askAdmin(gateway, 'POST', '/keys', owner)).key);
  }
  const path = join(gateway.folder, 'keys');
  writeFileSync(path, keys.join('\n'));
  return path;
}
