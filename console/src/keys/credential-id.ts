import { findToken } from '../session/token';

async function idOfKey(key: string): Promise<string> {
  const hash = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(key));
  const digits = [...new Uint8Array(hash, 0, 8)].map((byte) => byte.toString(16).padStart(2, '0'));
  return `key_${digits.join('')}`;
}

function jtiOf(token: string): string | undefined {
  const payload = token.split('.')[1]!.replaceAll('-', '+').replaceAll('_', '/');
  const { jti } = JSON.parse(atob(payload)) as { jti?: unknown };
  return typeof jti === 'string' ? jti : undefined;
}

/** The id under which the ledger knows a pasted key or token. Undefined if it cannot be told. */
export async function credentialIdOf(pasted: string): Promise<string | undefined> {
  const token = findToken(pasted);
  try {
    return token?.startsWith('ost_') ? await idOfKey(token) : token && jtiOf(token);
  } catch {
    // The token is malformed, or the page is on plain HTTP, where a browser offers no SHA-256.
    return undefined;
  }
}
