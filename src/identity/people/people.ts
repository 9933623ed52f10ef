// The customers who are signed in to the portal and the consent page.
// - A session is a row, read at each request, so it works and ends on every replica at once.
// - Only a digest of its cookie is stored. The cookie is signed, so forged ones cost no query.
// - A session ends when its API key does, or when its issuer's `signIn` is removed.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { randomUUID } from 'node:crypto';
import { Catalog } from '../../catalog/catalog.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import type { NameSet } from '../../contract/patterns.js';
import { PERIOD_MS } from '../../contract/periods.js';
import { AccountTurns } from '../../platform/account-turns.js';
import { Database } from '../../platform/database/database.js';
import type { PortalSession } from '../../platform/database/generated/client.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { digestOf } from '../../platform/digest.js';
import { Environment } from '../../platform/environment.js';
import { parseJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import type { Owner } from '../../tasks/task.js';
import type { Actor, Identity } from '../identity.js';
import { ApiKeys } from '../keys/api-keys.js';
import { KeyRing } from '../keys/key-ring.js';
import { keyStatus } from '../keys/key-store.js';
import { Pseudonyms } from '../pseudonyms/pseudonyms.js';
import { Cookie, CookieSigner } from '../sign-in/cookies.js';
import { SignInRefusal } from '../sign-in/provider.js';
import { plansIn } from '../tokens/claims.js';
import { deriveKey, loadSecret } from '../tokens/secret.js';
import { signInEntries, type Arrival } from './issuer-sign-in.js';

const SESSION_MS = 12 * PERIOD_MS.hour;
// Repeated sign-ins must not fill the table, so one more than this ends the oldest session.
const MAX_PER_PERSON = 20;

// It is Lax so that the browser sends it when a client opens the consent page.
const sessionCookie = new Cookie('ostiary-portal', 'Lax');

// A cookie starts with this much of its account's digest. So its query can wait in that account's
// queue before the session has been read, and an account with many cookies still has one queue.
const LABEL_LENGTH = 10;

/** Someone who may have keys of their own, with the terms of their latest sign-in. */
export interface KeyOwner extends Owner {
  plans: string[];
  pausesAt: Date;
}

export interface Person extends Owner {
  sessionId: string;
  /** The plans that the key or the claims name, best first. The configuration may lack any of them. */
  plans: string[];
  /** The only skills that they may use, if their key names some. */
  skills?: NameSet;
  /** Set if they signed in at an issuer that has `signIn.keys`. */
  keyOwner?: KeyOwner;
  proof:
    | { kind: 'key'; keyId: string }
    /** `endsAt` is `signIn.ttl` after the sign-in. */
    | { kind: 'issuer'; issuer: string; claims: JsonObject; endsAt: Date };
}

/** The person as a caller, for working out what they may see and use. */
export function identityOf(person: Person, { plans }: Snapshot): Identity {
  const { account, subject, skills, proof } = person;
  const claimedPlan = person.plans.find((plan) => plans.has(plan)) ?? null;
  const claims = proof.kind === 'issuer' ? proof.claims : undefined;
  return { account, subject, skills, claims, claimedPlan, client: null, credential: null };
}

/** All customers are recorded under one name. A change's account and subject tell them apart. */
export function actorOf({ sessionId }: Person): Actor {
  return { name: 'portal', role: 'customer', tokenId: sessionId };
}

type StoredProof = Pick<PortalSession, 'keyId' | 'issuer' | 'claims'>;

@Injectable()
export class People {
  /** The digests of ended sessions' cookies, so that each costs only one query. */
  private readonly ended = new LRUCache<string, true>({ max: 1000 });
  private readonly turns = new AccountTurns('sign-ins');
  private readonly signer: CookieSigner;

  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly keys: ApiKeys,
    private readonly pseudonyms: Pseudonyms,
    private readonly ring: KeyRing,
    environment: Environment,
  ) {
    this.signer = new CookieSigner(deriveKey(loadSecret(environment), 'portal sessions'));
  }

  /** Who is signed in, if anyone. It does not check which site made the request. */
  async signedIn(request: FastifyRequest): Promise<Person | undefined> {
    const cookie = this.cookieIn(request);
    if (!cookie) return undefined;
    const { label, digest } = cookie;
    const session = await this.turns.run(label, () =>
      this.sessions.findUnique({ where: { digest } }),
    );
    if (!session) {
      this.ended.set(digest, true);
      return undefined;
    }
    await this.ring.whenRecent();
    return session.expiresAt > new Date() ? this.personOf(session) : undefined;
  }

  /** Throws AuthRefusal for anything but a caller's active key. */
  async signInWithKey(reply: FastifyReply, key: string): Promise<void> {
    const { principal } = await this.keys.caller(key);
    await this.start(reply, principal, { keyId: principal.credential, issuer: null, claims: null });
  }

  async signInAtIssuer(reply: FastifyReply, arrival: Arrival): Promise<Person | undefined> {
    await this.ring.whenRecent();
    if (this.pseudonyms.isBeingForgotten(arrival)) {
      throw new SignInRefusal('refused', 'the person is being forgotten');
    }
    const claims = stringifyJson(arrival.claims);
    const proof = { keyId: null, issuer: arrival.entry.issuer, claims };
    return this.personOf(await this.start(reply, arrival, proof));
  }

  async signOut(reply: FastifyReply): Promise<void> {
    const cookie = this.cookieIn(reply.request);
    if (cookie) {
      const { label, digest } = cookie;
      await this.turns.run(label, () => this.sessions.deleteMany({ where: { digest } }));
      this.ended.set(digest, true);
    }
    sessionCookie.clear(reply, this.site);
  }

  private get sessions() {
    return this.database.adminPrisma.portalSession;
  }

  private get site() {
    return { url: this.catalog.current.publicUrl };
  }

  /** Undefined if the request's cookie is missing, forged, or known to have ended. */
  private cookieIn(request: FastifyRequest) {
    const cookie = sessionCookie.read(request, this.site);
    if (!cookie || !this.signer.hasSigned(cookie)) return undefined;
    const digest = digestOf(cookie);
    return this.ended.has(digest) ? undefined : { label: cookie.slice(0, LABEL_LENGTH), digest };
  }

  private async start(reply: FastifyReply, { account, subject }: Owner, proof: StoredProof) {
    const owner = { account: toStored(account), subject: toStored(subject) };
    const label = digestOf(account).slice(0, LABEL_LENGTH);
    const cookie = this.signer.newValue(label);
    const signedInAt = new Date();
    const times = { signedInAt, expiresAt: new Date(signedInAt.getTime() + SESSION_MS) };
    const data = { id: randomUUID(), digest: digestOf(cookie), ...owner, ...proof, ...times };
    // Each key has its own allowance, so that the holder of one cannot sign out another's.
    const where = { ...owner, keyId: proof.keyId, issuer: proof.issuer };
    await this.turns.run(label, async () => {
      const newestFirst = { where, orderBy: { expiresAt: 'desc' } } as const;
      const surplus = await this.sessions.findMany({ ...newestFirst, skip: MAX_PER_PERSON - 1 });
      await this.sessions.deleteMany({ where: { id: { in: surplus.map(({ id }) => id) } } });
      // An older session must not keep a plan that the issuer has since taken away.
      await this.sessions.updateMany({ where, data: { claims: proof.claims, signedInAt } });
      await this.sessions.create({ data });
    });
    sessionCookie.set(reply, this.site, cookie, SESSION_MS);
    return data;
  }

  private personOf(session: PortalSession): Person | undefined {
    const { id: sessionId, keyId, signedInAt } = session;
    const owner = { account: fromStored(session.account), subject: fromStored(session.subject) };
    // A key or a grant that they made now would outlive the forgetting.
    if (this.pseudonyms.isBeingForgotten(owner)) return undefined;
    if (keyId !== null) {
      const key = this.ring.byId(keyId);
      if (!key || keyStatus(key, Date.now()) !== 'active') return undefined;
      const plans = key.plan === null ? [] : [key.plan];
      return { sessionId, ...owner, plans, skills: key.skills, proof: { kind: 'key', keyId } };
    }
    const entry = signInEntries(this.catalog.current).find(
      ({ issuer }) => issuer === session.issuer,
    );
    if (!entry) return undefined;
    const endsAt = new Date(signedInAt.getTime() + entry.signIn.ttl);
    if (endsAt <= new Date()) return undefined;
    const claims = parseJsonObject(session.claims ?? '') ?? {};
    const proof = { kind: 'issuer', issuer: entry.issuer, claims, endsAt } as const;
    const plans = plansIn(claims, entry);
    const keyOwner = entry.signIn.keys ? { ...owner, plans, pausesAt: endsAt } : undefined;
    return { sessionId, ...owner, plans, keyOwner, proof };
  }
}
