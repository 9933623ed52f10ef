import { jwtVerify, SignJWT, type JWTPayload } from 'jose';
import { randomUUID } from 'node:crypto';
import { claimsUsed, type UsedClaims } from '../../catalog/used-claims.js';
import { identifyLocal, plansIn } from './claims.js';
import { ROLES } from '../../contract/roles.js';
import type { Operator, OperatorRole, Verifier } from '../identity.js';
import { asRefusal, AuthRefusal } from '../refusal.js';

export const LOCAL_ISSUER = 'ostiary';
const ALGORITHM = 'HS256';
const CALLERS = 'ostiary:caller';
const OPERATORS = 'ostiary:operator';

interface LocalCaller {
  account: string;
  /** Defaults to the account. */
  subject?: string;
  plan?: string;
}

type LocalClaims = JWTPayload & { sub: string; jti: string; exp: number };

function sign(secret: string, claims: JWTPayload, ttlMs: number): Promise<string> {
  return new SignJWT(claims)
    .setProtectedHeader({ alg: ALGORITHM, typ: 'JWT' })
    .setIssuer(LOCAL_ISSUER)
    .setJti(randomUUID())
    .setIssuedAt()
    .setExpirationTime(Math.ceil((Date.now() + ttlMs) / 1000))
    .sign(Buffer.from(secret));
}

async function verify(secret: string, token: string): Promise<LocalClaims> {
  try {
    const { payload } = await jwtVerify<LocalClaims>(token, Buffer.from(secret), {
      algorithms: [ALGORITHM],
      issuer: LOCAL_ISSUER,
      audience: [CALLERS, OPERATORS],
      requiredClaims: ['sub', 'jti', 'exp'],
    });
    return payload;
  } catch (error) {
    throw withAdvice(asRefusal(error));
  }
}

function withAdvice(error: unknown): unknown {
  if (!(error instanceof AuthRefusal)) return error;
  if (error.reason === 'bad signature') {
    return new AuthRefusal(error.reason, 'was it made with another OSTIARY_SECRET or data folder?');
  }
  if (error.reason === 'wrong algorithm') {
    return new AuthRefusal(error.reason, 'expected a token from "ostiary token"');
  }
  return error;
}

export function signCallerToken(
  secret: string,
  { account, subject = account, plan }: LocalCaller,
  ttlMs: number,
): Promise<string> {
  return sign(secret, { aud: CALLERS, sub: subject, account, plan }, ttlMs);
}

export function signOperatorToken(
  secret: string,
  { name, role }: { name: string; role: OperatorRole },
  ttlMs: number,
): Promise<string> {
  return sign(secret, { aud: OPERATORS, sub: name, role }, ttlMs);
}

/** The claims of a local caller token. Throws AuthRefusal. */
export async function verifyCallerToken(secret: string, token: string): Promise<LocalClaims> {
  const claims = await verify(secret, token);
  if (claims.aud !== CALLERS) throw new AuthRefusal('operator token');
  return claims;
}

export function localVerifier(secret: string, usedClaims: UsedClaims): Verifier {
  return {
    recognizes: () => true,
    async verify(token) {
      const claims = await verifyCallerToken(secret, token);
      const plans = plansIn(claims, { planClaim: 'plan' });
      const principal = { ...identifyLocal(claims), claims: claimsUsed({ usedClaims }, claims) };
      return { principal, plans, until: claims.exp * 1000 };
    },
  };
}

/** Throws AuthRefusal. */
export async function verifyOperatorToken(secret: string, token: string): Promise<Operator> {
  const { aud, sub, role, jti } = await verify(secret, token);
  if (aud !== OPERATORS) throw new AuthRefusal('caller token');
  const known = ROLES.find((each) => each === role);
  if (!known) throw new AuthRefusal('bad claim', 'unknown role');
  return { name: sub, role: known, tokenId: jti };
}
