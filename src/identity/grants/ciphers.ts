// What the authorization server hands out is encrypted and authenticated with a key that every
// replica derives. So nothing is stored before a person has consented, and a made-up code or token
// is refused without a query. Each kind has its own key, so that none can pass for another.

import { Injectable } from '@nestjs/common';
import { EncryptJWT, errors, jwtDecrypt } from 'jose';
import { Environment } from '../../platform/environment.js';
import { deriveKey, loadSecret } from '../tokens/secret.js';

const HEADER = { alg: 'dir', enc: 'A256GCM' };
const ALGORITHMS = {
  keyManagementAlgorithms: [HEADER.alg],
  contentEncryptionAlgorithms: [HEADER.enc],
};

export class Cipher<Content> {
  constructor(
    private readonly key: Buffer,
    private readonly prefix: string,
  ) {}

  /** `expiresAt` is in milliseconds. */
  async encrypt(content: Content, expiresAt?: number): Promise<string> {
    const exp = expiresAt && Math.ceil(expiresAt / 1000);
    const jwt = new EncryptJWT({ content, exp }).setProtectedHeader(HEADER);
    return this.prefix + (await jwt.encrypt(this.key));
  }

  /** Undefined if the text was not encrypted here as this kind, or has expired. */
  async decrypt(text: string): Promise<Content | undefined> {
    if (!text.startsWith(this.prefix)) return undefined;
    try {
      const jwt = text.slice(this.prefix.length);
      return (await jwtDecrypt<{ content: Content }>(jwt, this.key, ALGORITHMS)).payload.content;
    } catch (error) {
      if (error instanceof errors.JOSEError) return undefined;
      throw error;
    }
  }
}

@Injectable()
export class Ciphers {
  private readonly secret: string;

  constructor(environment: Environment) {
    this.secret = loadSecret(environment);
  }

  keyFor(kind: string): Buffer {
    return deriveKey(this.secret, `oauth ${kind}`);
  }

  /** The prefix lets people and secret scanners tell what an encrypted text is. */
  of<Content>(kind: string, prefix = ''): Cipher<Content> {
    return new Cipher(this.keyFor(kind), prefix);
  }
}
