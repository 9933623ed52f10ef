// The people who are signed in to the console.
// - A session is a row, read at each request, so it works and ends on every replica at once.
// - Only a digest of its cookie is stored. The cookie is signed, so forged ones cost no query.
// - Its role follows the configuration in force, and its id can be revoked as a token's can.

import { Injectable } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { randomUUID } from 'node:crypto';
import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';
import { Catalog } from '../../catalog/catalog.js';
import { ProblemError } from '../../contract/problem.js';
import { Database } from '../../platform/database/database.js';
import type { OperatorSession, Prisma } from '../../platform/database/generated/client.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { digestOf } from '../../platform/digest.js';
import type { Operator } from '../identity.js';
import { KeyRing } from '../keys/key-ring.js';
import { AuthRefusal } from '../refusal.js';
import { Cookie, CookieSigner, isFromSite } from '../sign-in/cookies.js';
import { roleOf, type SignedInOperator } from './person.js';

// Repeated sign-ins must not fill the table, so one more than this ends the oldest session.
const MAX_PER_PERSON = 20;

export const sessionCookie = new Cookie('ostiary-session', 'Strict');

/** Changing the provider, client, secret or role claim ends every session. */
const signerOf = ({ issuer, clientId, clientSecret, roleClaim }: OperatorsConfig) =>
  new CookieSigner(clientSecret, ['ostiary session', issuer, clientId, roleClaim]);

function operatorOf({ id, name, claimed }: OperatorSession, config: OperatorsConfig) {
  const role = roleOf(claimed.map(fromStored), config);
  return role && { name: fromStored(name), role, tokenId: id };
}

@Injectable()
export class OperatorSessions {
  /** The digests of ended sessions' cookies, so that each costs only one query. */
  private readonly ended = new LRUCache<string, true>({ max: 1000 });

  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly ring: KeyRing,
  ) {}

  /** Whether the request has a session cookie, valid or not, and no bearer token to override it. */
  speaksFor(request: FastifyRequest): boolean {
    const { operators } = this.catalog.current;
    if (!operators || /^bearer\b/i.test(request.headers.authorization ?? '')) return false;
    return sessionCookie.read(request, operators) !== undefined;
  }

  /** Throws AuthRefusal if nobody is signed in. */
  async require(request: FastifyRequest): Promise<Operator> {
    const operator = await this.operatorOf(request);
    if (!operator) throw new AuthRefusal('session ended');
    return operator;
  }

  /** Who is signed in, if anyone. Throws a ProblemError if another site made the request. */
  async operatorOf(request: FastifyRequest): Promise<Operator | undefined> {
    const config = this.catalog.current.operators;
    const cookie = config && sessionCookie.read(request, config);
    if (!cookie || !signerOf(config).hasSigned(cookie)) return undefined;
    if (!isFromSite(request, config)) {
      const detail = `A session works only from the console's own pages, at ${config.url}.`;
      throw new ProblemError(403, `${detail} A program needs a token.`);
    }
    const digest = digestOf(cookie);
    if (this.ended.has(digest)) return undefined;
    // Neither a flood of calls nor a long export holds up this pool.
    const { operatorSession } = this.database.controlPrisma;
    const session = await operatorSession.findUnique({ where: { digest } });
    await this.ring.whenRecent();
    if (!session || this.ring.isRevoked(session.id)) {
      this.ended.set(digest, true);
      return undefined;
    }
    // Expiry is not remembered, because the clock may be wrong. The purge deletes the session.
    return session.expiresAt > new Date() ? operatorOf(session, config) : undefined;
  }

  /** Starts a session. It also deletes this person's oldest beyond the limit. */
  async start(db: Prisma.TransactionClient, person: SignedInOperator, config: OperatorsConfig) {
    const subject = toStored(person.subject);
    const surplus = await db.operatorSession.findMany({
      where: { subject },
      orderBy: { expiresAt: 'desc' },
      skip: MAX_PER_PERSON - 1,
    });
    await db.operatorSession.deleteMany({ where: { id: { in: surplus.map(({ id }) => id) } } });

    const cookie = signerOf(config).newValue();
    const data = {
      id: randomUUID(),
      digest: digestOf(cookie),
      subject,
      name: toStored(person.name),
      claimed: person.claimed.map(toStored),
      expiresAt: new Date(Date.now() + config.sessionTtl),
    };
    await db.operatorSession.create({ data });
    return { cookie, operator: operatorOf(data, config)!, expiresAt: data.expiresAt };
  }

  /** Resolves to false if it had ended already. */
  async end(db: Prisma.TransactionClient, { tokenId }: Operator): Promise<boolean> {
    const { count } = await db.operatorSession.deleteMany({ where: { id: tokenId } });
    return count > 0;
  }
}
