import { isIPv4 } from 'node:net';
import { userInfo } from 'node:os';
import type { OperatorRole } from '../../../identity/identity.js';
import { signOperatorToken } from '../../../identity/tokens/local-tokens.js';
import { findSecret } from '../../../identity/tokens/secret.js';
import { Environment, urlOf } from '../../../platform/environment.js';
import { UserError } from '../../../platform/errors.js';

export interface ConnectionOptions {
  url?: string;
  as?: string;
}

/** The admin listener's address, and the token for it. */
export interface Connection {
  url: string;
  /** What to tell the operator if the gateway refuses the token. */
  tokenAdvice: string;
  token(role: OperatorRole): Promise<string>;
}

// Each request gets its own token, which is checked only as the request arrives.
const TOKEN_TTL_MS = 60_000;
const HOW_TO_GET_A_TOKEN = '"ostiary token --account YOUR_NAME --role admin" (or another role)';

function isLoopback(url: string): boolean {
  const { hostname } = new URL(url);
  if (isIPv4(hostname)) return hostname.startsWith('127.');
  return hostname === 'localhost' || hostname === '[::1]';
}

function withGivenToken(token: string, url: string | undefined, name?: string): Connection {
  if (name !== undefined) {
    throw new UserError('--as cannot be used with OSTIARY_TOKEN, which names its own operator.');
  }
  if (!/^[\w.-]+$/.test(token)) {
    throw new UserError(
      `OSTIARY_TOKEN should hold only an operator's key, or the output of ${HOW_TO_GET_A_TOKEN}.`,
    );
  }
  return {
    url: url ?? urlOf(new Environment().adminAddress),
    tokenAdvice: `The token is OSTIARY_TOKEN. Beside the gateway, ${HOW_TO_GET_A_TOKEN} makes one.`,
    token: () => Promise.resolve(token),
  };
}

export function requireSecret(env: Environment, alternative = '') {
  const secret = findSecret(env);
  if (secret !== undefined) return secret;
  throw new UserError(
    `There is no gateway secret in ${env.dataDir}. Run this in the folder where "ostiary serve" ` +
      `runs, or set its OSTIARY_DATA_DIR or OSTIARY_SECRET${alternative}.`,
  );
}

function withOwnToken(url: string | undefined, name: string): Connection {
  const env = new Environment();
  const ownUrl = urlOf(env.adminAddress);
  // Whoever answers at a mistyped address could use the token against the gateway here.
  if (url !== undefined && url !== readAdminUrl(ownUrl) && !isLoopback(url)) {
    throw new UserError(
      `${url} is another host, so no token signed here is sent to it. Set OSTIARY_TOKEN: ` +
        `beside that gateway, ${HOW_TO_GET_A_TOKEN} makes one.`,
    );
  }
  const secret = requireSecret(env, '; elsewhere, use --url and OSTIARY_TOKEN');
  const source = env.secret === undefined ? `the secret in ${env.dataDir}` : 'OSTIARY_SECRET';
  return {
    url: url ?? ownUrl,
    tokenAdvice: `The token was signed here, with ${source}.`,
    token: (role) => signOperatorToken(secret, { name, role }, TOKEN_TTL_MS),
  };
}

export function findConnection(options: ConnectionOptions): Connection {
  const url = options.url === undefined ? undefined : readAdminUrl(options.url);
  const token = process.env.OSTIARY_TOKEN?.trim();
  return token
    ? withGivenToken(token, url, options.as)
    : withOwnToken(url, operatorName(options.as));
}

/** The name that goes on the record of changes. */
export function operatorName(written: string | undefined): string {
  if (written?.trim() === '') throw new UserError('--as is empty.');
  if (written !== undefined) return written.trim();
  try {
    // Under sudo, the service's user would hide who is at the keyboard.
    return process.env.SUDO_USER || userInfo().username;
  } catch {
    // A container may run under a number that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

/** The admin listener's address, without a trailing slash. It may have a proxy's path. */
export function readAdminUrl(written: string): string {
  const text = written.trim();
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  // What was typed is not repeated: it may hold a password or a token.
  if (url === undefined || url.username || url.password || url.search || url.hash) {
    throw new UserError(
      "--url: expected the admin listener's address alone, such as http://127.0.0.1:8081.",
    );
  }
  return url.origin + url.pathname.replace(/\/+$/, '').replace(/\/admin\/v1$/, '');
}
