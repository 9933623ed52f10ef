import { CALLER_JWT } from '../catalog/file/placeholders.js';
import { loadSecret } from '../identity/tokens/secret.js';
import { SigningKey } from '../identity/tokens/signing-key.js';
import { Environment, urlOf } from '../platform/environment.js';

/**
 * Fills `{caller.jwt}` for `sync` and `check`, which have no caller. The token's subject is the
 * gateway's URL, and it has no account, so a service cannot mistake it for a caller's.
 */
export function withOwnJwt<Config extends { url: string; headers: Record<string, string> }>(
  config: Config,
  publicUrl: string | undefined,
): Config {
  const headers = Object.entries(config.headers);
  if (!headers.some(([, value]) => value.includes(CALLER_JWT))) return config;
  const environment = new Environment(process.env);
  const iss = publicUrl ?? urlOf(environment.publicAddress);
  const key = new SigningKey(loadSecret(environment));
  const jwt = key.sign({ iss, sub: iss, aud: new URL(config.url).origin });
  const filled = headers.map(([name, value]) => [name, value.replaceAll(CALLER_JWT, jwt)] as const);
  return { ...config, headers: Object.fromEntries(filled) };
}
