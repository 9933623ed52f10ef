import {
  createHmac,
  createPrivateKey,
  createPublicKey,
  sign,
  verify,
  type KeyObject,
} from 'node:crypto';
import type { Checkpoint } from '../contract/schemas/index.js';
import { deriveKey } from '../identity/tokens/secret.js';
import { digestOf } from '../platform/digest.js';

// What comes before the 32 bytes of an Ed25519 private key in PKCS #8 (RFC 8410).
const PKCS8_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

/** Each seal includes its key's id, so that a changed secret can be told from a forged seal. */
export const keyIdOf = (publicKey: string): string => digestOf(publicKey).slice(0, 8);

type Claim = Pick<Checkpoint, 'seal' | 'digest' | 'at'>;

/** Auditors rebuild this text from docs/reference/audit.md, so it must not change. */
const signedText = ({ seal, digest, at }: Claim): Buffer =>
  Buffer.from(`ostiary checkpoint ${seal} ${digest} ${at}`);

/** Whether a checkpoint was signed by the key that it names. */
export function isSigned(checkpoint: Checkpoint): boolean {
  const key = Buffer.from(checkpoint.publicKey, 'base64');
  const signature = Buffer.from(checkpoint.signature, 'base64');
  try {
    return verify(null, signedText(checkpoint), { key, format: 'der', type: 'spki' }, signature);
  } catch {
    return false;
  }
}

/** Seals carry a MAC, as millions must be checked quickly. Checkpoints are signed, for outsiders. */
export class SealKeys {
  readonly id: string;
  readonly publicKey: string;
  private readonly privateKey: KeyObject;
  private readonly macKey: Buffer;

  constructor(secret: string) {
    const key = Buffer.concat([PKCS8_PREFIX, deriveKey(secret, 'checkpoints')]);
    this.privateKey = createPrivateKey({ key, format: 'der', type: 'pkcs8' });
    const spki = createPublicKey(this.privateKey).export({ format: 'der', type: 'spki' });
    this.publicKey = spki.toString('base64');
    this.id = keyIdOf(this.publicKey);
    this.macKey = deriveKey(secret, 'seals');
  }

  macOf(kind: 'seal' | 'verification', text: string): string {
    return createHmac('sha256', this.macKey).update(`${kind} ${text}`).digest('base64url');
  }

  sign(claim: Claim): Checkpoint {
    const signature = sign(null, signedText(claim), this.privateKey).toString('base64');
    return { ...claim, publicKey: this.publicKey, signature };
  }
}
