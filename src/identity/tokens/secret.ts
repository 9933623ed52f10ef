import { hkdfSync, randomBytes, randomUUID } from 'node:crypto';
import { linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { prepareDataDir, type Environment } from '../../platform/environment.js';
import { UserError } from '../../platform/errors.js';

const MIN_LENGTH = 32;

const secretPath = (env: Environment): string => join(env.dataDir, 'secret');

/** The secret that signs local tokens, if there is one yet. */
export function findSecret(env: Environment): string | undefined {
  if (env.secret !== undefined) return env.secret;
  const path = secretPath(env);
  let secret: string;
  try {
    secret = readFileSync(path, 'utf8').trim();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') return undefined;
    throw new UserError(`${path} cannot be read: ${message}`);
  }
  if (secret.length < MIN_LENGTH) {
    throw new UserError(
      `${path} holds fewer than ${MIN_LENGTH} characters. Restore it, or delete it to get a ` +
        'new secret, which ends every local token.',
    );
  }
  return secret;
}

function generateSecret(env: Environment): void {
  const path = secretPath(env);
  const draft = `${path}.${randomUUID()}`;
  const content = `${randomBytes(32).toString('base64url')}\n`;
  try {
    prepareDataDir(env.dataDir);
    writeFileSync(draft, content, { mode: 0o600, flush: true });
    try {
      // Unlike a rename, a link never replaces a file: of racing processes, the first wins.
      linkSync(draft, path);
    } finally {
      rmSync(draft);
    }
  } catch (error) {
    if (findSecret(env) !== undefined) return;
    const { message } = error as Error;
    throw new UserError(`${path} cannot be written (${message}). Fix that, or set OSTIARY_SECRET.`);
  }
}

/** OSTIARY_SECRET, else the secret in the data folder, which the first use generates. */
export function loadSecret(env: Environment): string {
  const secret = findSecret(env);
  if (secret !== undefined) return secret;
  generateSecret(env);
  return loadSecret(env);
}

/** 32 bytes that every replica derives alike. A key for one purpose reveals no other purpose's key. */
export function deriveKey(secret: string, purpose: string): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, 'ostiary', purpose, 32));
}
