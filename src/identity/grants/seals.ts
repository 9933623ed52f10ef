// What the authorization server hands out is sealed: encrypted and authenticated with a key that
// every replica derives. So nothing is stored before a person has consented, and a made-up code or
// token is refused without a query. Each kind has its own key, so that none can pass for another.

import { Injectable } from '@nestjs/common';
import { EncryptJWT, errors, jwtDecrypt } from 'jose';
import { Environment } from '../../platform/environment.js';
import { deriveKey, loadSecret } from '../tokens/secret.js';

const HEADER = { alg: 'dir', enc: 'A256GCM' };
const ALGORITHMS = {
  keyManagementAlgorithms: [HEADER.alg],
  contentEncryptionAlgorithms: [HEADER.enc],
};

export class Seal<Content> {
  constructor(
    private readonly key: Buffer,
    private readonly prefix: string,
  ) {}

  /** `expiresAt` is in milliseconds. */
  async close(content: Content, expiresAt?: number): Promise<string> {
    const exp = expiresAt && Math.ceil(expiresAt / 1000);
    const jwt = new EncryptJWT({ content, exp }).setProtectedHeader(HEADER);
    return this.prefix + (await jwt.encrypt(this.key));
  }

  /** Undefined if the text was not sealed here as this kind, or has expired. */
  async open(text: string): Promise<Content | undefined> {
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
export class Seals {
  private readonly secret: string;

  constructor(environment: Environment) {
    this.secret = loadSecret(environment);
  }

  keyFor(kind: string): Buffer {
    return deriveKey(this.secret, `oauth ${kind}`);
  }

  /** The prefix lets people and secret scanners tell what a sealed text is. */
  of<Content>(kind: string, prefix = ''): Seal<Content> {
    return new Seal(this.keyFor(kind), prefix);
  }
}
