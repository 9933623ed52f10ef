import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keyFile } from '../../support/keys.mjs';
import { authorize, register, signIn } from '../../support/person.mjs';
import { besideStandard } from './shapes.mjs';

/** Calls with grants, beside calls with the API keys that made them. */
export async function grants(stage, options) {
  const gateway = await stage.startGateway('grants', { portal: true });
  const keys = await keyFile(gateway, 200);
  const clientId = await register(gateway);

  async function tokenFile(name, choices) {
    const tokens = [];
    for (const key of readFileSync(keys, 'utf8').split('\n')) {
      const cookie = await signIn(gateway, key);
      tokens.push((await authorize(gateway, clientId, cookie, choices)).access_token);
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
