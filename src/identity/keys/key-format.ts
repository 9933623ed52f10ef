// An API key is `ost_`, 40 random letters and digits, and the CRC-32 of all that in 8 hex digits.

import { hash, randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { API_KEY } from '../../contract/schemas/common.js';

const PREFIX = 'ost_';
const ALPHABET = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const RANDOM_LENGTH = 40;
const CHECKSUM_LENGTH = 8;
const ID_DIGITS = 16;

const checksumOf = (text: string): string =>
  crc32(text).toString(16).padStart(CHECKSUM_LENGTH, '0');

export function newKey(): string {
  const random = Array.from({ length: RANDOM_LENGTH }, () => ALPHABET[randomInt(ALPHABET.length)]);
  const start = PREFIX + random.join('');
  return start + checksumOf(start);
}

/** Whether a bearer token has the keys' prefix. Such a token is never sent to an issuer. */
export const claimsToBeKey = (token: string): boolean => token.startsWith(PREFIX);

export function isWellFormedKey(token: string): boolean {
  const start = token.slice(0, PREFIX.length + RANDOM_LENGTH);
  return claimsToBeKey(token) && token === start + checksumOf(start);
}

/** A key has 238 random bits, so a slow or salted hash would add nothing. */
export const hashOfKey = (key: string): string => hash('sha256', key);

/** The id follows from the key, so that whoever finds a leaked key can tell which one it is. */
export const idOfHash = (keyHash: string): string => `key_${keyHash.slice(0, ID_DIGITS)}`;

/** The text, with each key in it replaced by its id. */
export function withoutKeys(text: string): string {
  return text.replace(API_KEY, (key) => idOfHash(hashOfKey(key)));
}
