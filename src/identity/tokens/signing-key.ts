import { createECDH, createPrivateKey, sign, type KeyObject } from 'node:crypto';
import { digestOf } from '../../platform/digest.js';
import type { JsonObject } from '../../platform/json/json.js';
import { deriveKey } from './secret.js';

export const LIFETIME_S = 300;
/** Some libraries refuse a token from the future, so allow for a service whose clock is behind. */
const BACKDATED_S = 10;

const encode = (json: JsonObject): string =>
  Buffer.from(JSON.stringify(json)).toString('base64url');

/**
 * The ES256 key that signs tokens for services. It signs with node:crypto, because a request's
 * headers are made synchronously and jose signs only asynchronously.
 */
export class SigningKey {
  readonly publicJwk: JsonObject;
  private readonly privateKey: KeyObject;
  private readonly header: string;

  constructor(secret: string) {
    const scalar = deriveKey(secret, 'caller jwt');
    const curve = createECDH('prime256v1');
    curve.setPrivateKey(scalar);
    // An uncompressed point is one marker byte, and then the two coordinates.
    const point = curve.getPublicKey();
    const x = point.toString('base64url', 1, 33);
    const y = point.toString('base64url', 33);
    const jwk = { crv: 'P-256', kty: 'EC', x, y };
    // The members are in the order that makes this the key's thumbprint (RFC 7638).
    const kid = digestOf(JSON.stringify(jwk));
    this.publicJwk = { ...jwk, kid, alg: 'ES256', use: 'sig' };
    this.privateKey = createPrivateKey({
      format: 'jwk',
      key: { ...jwk, d: scalar.toString('base64url') },
    });
    this.header = encode({ alg: 'ES256', typ: 'JWT', kid });
  }

  /** A JWT with these claims, which is good for five minutes. */
  sign(claims: JsonObject): string {
    const iat = Math.floor(Date.now() / 1000) - BACKDATED_S;
    const content = `${this.header}.${encode({ ...claims, iat, exp: iat + LIFETIME_S })}`;
    const key = { key: this.privateKey, dsaEncoding: 'ieee-p1363' } as const;
    return `${content}.${sign('sha256', Buffer.from(content), key).toString('base64url')}`;
  }

  /** Whether a token has this key's header. The header is signed, so altering it voids the token. */
  isNamedIn(token: string): boolean {
    return token.startsWith(this.header);
  }
}
