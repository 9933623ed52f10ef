import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../catalog/catalog.js';
import { requireNames } from '../catalog/file/names.js';
import { isoOrNull, PERIOD_MS } from '../contract/periods.js';
import { isPattern } from '../contract/patterns.js';
import { invalidField, ProblemError } from '../contract/problem.js';
import type {
  GrantView,
  KeyView,
  NewKey,
  Page,
  Parsed,
  Revocation,
  RotatedKey,
} from '../contract/schemas/index.js';
import { GrantStore } from '../identity/grants/grant-store.js';
import { grantView, isGrantId } from '../identity/grants/grant.js';
import { MAX_ID_BYTES, storedBytes, type Actor } from '../identity/identity.js';
import { hashOfKey, idOfHash, newKey, withoutKeys } from '../identity/keys/key-format.js';
import { KeyRing } from '../identity/keys/key-ring.js';
import { KeyStore, keyStatus, type StoredKey } from '../identity/keys/key-store.js';
import { ChangeStore, type NewChange } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import { decodeCursor, timeAndId, toPage } from './cursor.js';
import { skillIdsFor, keyWarnings } from './key-warnings.js';

const DEFAULT_OVERLAP_MS = PERIOD_MS.day;

type KeyTerms = Pick<
  StoredKey,
  'account' | 'subject' | 'name' | 'plan' | 'role' | 'skills' | 'until' | 'pausesAt'
>;
type Write<Result> = (
  store: KeyStore,
  record: (change: NewChange) => Promise<unknown>,
  grants: GrantStore,
) => Promise<Result>;

export function keyView(key: StoredKey): KeyView {
  const { id, account, subject, name, plan, role, skills, createdBy, replacedBy } = key;
  return {
    ...{ id, account, subject, name, plan, role },
    skills: skills.length > 0 ? skills : null,
    status: keyStatus(key, Date.now()),
    createdAt: key.createdAt.toISOString(),
    createdBy,
    until: isoOrNull(key.until),
    pausesAt: isoOrNull(key.pausesAt),
    revokedAt: isoOrNull(key.revokedAt),
    replacedBy,
    lastUsedAt: isoOrNull(key.lastUsedAt),
  };
}

const placeOf = ({ createdAt, id }: KeyView | GrantView) => [Date.parse(createdAt), id];

/** The fields of a key that go into the record of changes. */
export function recordedFieldsOf(key: StoredKey): object {
  const { subject, name, plan, role, skills, status, until, replacedBy } = keyView(key);
  return { subject, name, plan, role, skills, status, until, replacedBy };
}

export async function issue(store: KeyStore, operator: Actor, terms: KeyTerms) {
  const { account, subject, name, plan, role, skills, until, pausesAt } = terms;
  const key = newKey();
  const hash = hashOfKey(key);
  const stored = await store.add({
    ...{ id: idOfHash(hash), hash, createdAt: new Date(), createdBy: operator.name },
    ...{ account, subject, name, plan, role, skills, until, pausesAt },
  });
  return { stored, shownOnce: { ...keyView(stored), key } };
}

// The id is not repeated in these errors: it may be a credential that was pasted by mistake.
async function rotatable(store: KeyStore, id: string): Promise<StoredKey> {
  const key = await store.one(id);
  if (!key) throw new ProblemError(404, 'There is no such key. An id starts with key_.');
  const status = keyStatus(key, Date.now());
  if (key.replacedBy !== null) {
    const advice = `Rotate the key that replaced it, ${key.replacedBy}.`;
    throw new ProblemError(409, `This key has been rotated already. ${advice}`);
  }
  if (status !== 'active') throw new ProblemError(409, `This key is ${status}. Create a new one.`);
  return key;
}

/** Makes, rotates and revokes credentials. Each change is recorded in its own transaction. */
@Injectable()
export class KeyEditor {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly ring: KeyRing,
  ) {}

  async page({ account, cursor, limit }: Parsed<'listKeys', 'query'>): Promise<Page<KeyView>> {
    const store = new KeyStore(this.database.adminPrisma);
    const keys = await store.list(account, decodeCursor(timeAndId, cursor), limit + 1);
    return toPage(keys.map(keyView), limit, placeOf);
  }

  async grantPage(query: Parsed<'listGrants', 'query'>): Promise<Page<GrantView>> {
    const { account, subject, cursor, limit } = query;
    const filter = { account, subject, after: decodeCursor(timeAndId, cursor), take: limit + 1 };
    const grants = await new GrantStore(this.database.adminPrisma).list(filter);
    return toPage(grants.map(grantView), limit, placeOf);
  }

  /** Adds the account to a filter by key or grant, since the ledger has an index on accounts only. */
  async narrowed<Filter extends { account?: string; credential?: string }>(filter: Filter) {
    if (filter.credential === undefined) return filter;
    const credential = withoutKeys(filter.credential);
    const { adminPrisma } = this.database;
    const found = isGrantId(credential)
      ? await new GrantStore(adminPrisma).find(credential)
      : await new KeyStore(adminPrisma).one(credential);
    return { ...filter, credential, account: filter.account ?? found?.account };
  }

  async create(operator: Actor, body: Parsed<'createKey', 'body'>): Promise<NewKey> {
    const { account, subject = account, plan = null, role = null, until = null, reason } = body;
    const name = body.name === undefined ? null : withoutKeys(body.name);
    const skills = [...new Set(body.skills)];
    const terms = { account, subject, name, plan, role, skills, until, pausesAt: null };
    this.requireUsable(terms);
    const made = await this.commit(operator, async (store, record) => {
      const { stored, shownOnce } = await issue(store, operator, terms);
      const after = recordedFieldsOf(stored);
      await record({ action: 'key.create', account, target: stored.id, after, reason });
      return shownOnce;
    });
    return this.withWarnings(made);
  }

  async rotate(
    operator: Actor,
    id: string,
    body: Parsed<'rotateKey', 'body'>,
  ): Promise<RotatedKey> {
    const { overlap = DEFAULT_OVERLAP_MS, until, reason } = body ?? {};
    const made = await this.change(operator, async (store, record) => {
      const old = await rotatable(store, withoutKeys(id));
      const { shownOnce } = await issue(store, operator, { ...old, until: until ?? old.until });
      const end = new Date(Math.min(Date.now() + overlap, old.until?.getTime() ?? Infinity));
      const ending = await store.end(old.id, { until: end, replacedBy: shownOnce.id }, overlap > 0);
      const [account, before] = [old.account, recordedFieldsOf(old)];
      const after = { ...recordedFieldsOf(ending), replacementUntil: shownOnce.until };
      await record({ action: 'key.rotate', account, target: old.id, before, after, reason });
      return { ...shownOnce, replaces: { id: old.id, until: end.toISOString() } };
    });
    return this.withWarnings(made);
  }

  /** `id` is a key, a key's or grant's id, or a `jti`. Revoking twice changes and records nothing. */
  revoke(operator: Actor, id: string, reason?: string): Promise<Revocation> {
    if (z.guid().safeParse(id).success) return this.revokeToken(operator, id.toLowerCase(), reason);
    if (isGrantId(id)) return this.revokeGrant(operator, id, reason);
    return this.change(operator, async (store, record) => {
      const key = await store.one(withoutKeys(id));
      if (!key) {
        const expected = "A key's id starts with key_, and a local token's jti is a UUID.";
        throw new ProblemError(404, `There is no such key. ${expected}`);
      }
      const { account } = key;
      const revokedAt = key.revokedAt ?? new Date();
      if (!key.revokedAt) {
        const after = recordedFieldsOf(await store.end(key.id, { revokedAt }));
        const states = { before: recordedFieldsOf(key), after };
        await record({ action: 'key.revoke', account, target: key.id, ...states, reason });
      }
      return { id: key.id, kind: 'key', account, status: 'revoked', revokedAt: revokedAt.toJSON() };
    });
  }

  private revokeGrant(operator: Actor, id: string, reason?: string): Promise<Revocation> {
    return this.change(operator, async (store, record, grants) => {
      const grant = await grants.find(id);
      if (!grant)
        throw new ProblemError(404, 'There is no such grant. "ostiary grants" lists them.');
      const { account, subject, client, status } = grantView(grant);
      const revokedAt = grant.revokedAt ?? new Date();
      if (!grant.revokedAt) {
        await store.revokeGrants({ id }, revokedAt);
        const before = { subject, client, status };
        const after = { ...before, status: 'revoked' };
        await record({ action: 'grant.revoke', account, target: id, before, after, reason });
      }
      return { id, kind: 'grant', account, status: 'revoked', revokedAt: revokedAt.toJSON() };
    });
  }

  private revokeToken(operator: Actor, jti: string, reason?: string): Promise<Revocation> {
    return this.change(operator, async (store, record) => {
      let at = await store.tokenRevokedAt(jti);
      if (!at) {
        at = new Date();
        await store.revokeToken(jti, at);
        await record({ action: 'token.revoke', target: jti, after: { status: 'revoked' }, reason });
      }
      return { id: jti, kind: 'token', account: null, status: 'revoked', revokedAt: at.toJSON() };
    });
  }

  private async withWarnings<Made extends NewKey>(made: Made): Promise<Made> {
    // The key is committed and this reply holds its only copy, so a failed check must not throw.
    const warnings = await keyWarnings(made, this.catalog.current, this.database).catch(() => [
      'what it can call could not be checked.',
    ]);
    return warnings.length > 0 ? { ...made, warnings } : made;
  }

  private requireUsable(terms: KeyTerms): void {
    const file = this.catalog.current;
    for (const field of ['account', 'subject'] as const) {
      if (storedBytes(terms[field]) > MAX_ID_BYTES) {
        throw invalidField(field, `expected at most ${MAX_ID_BYTES} bytes`);
      }
    }
    requireNames(file, terms);
    const unknown = terms.skills.find((entry) => skillIdsFor(entry, file).length === 0);
    if (unknown !== undefined) {
      const advice = '"ostiary skills" lists them';
      const problem = isPattern(unknown) ? 'no skill matches' : 'there is no skill';
      throw invalidField('skills', `${problem} ${JSON.stringify(unknown)}; ${advice}`);
    }
  }

  /** Commits, then refreshes this replica's keys. Other replicas follow within a second. */
  async change<Result>(operator: Actor, write: Write<Result>): Promise<Result> {
    const result = await this.commit(operator, write);
    // A failed refresh must not lose the new key. Ignoring it is safe: a key ring that cannot be
    // refreshed soon stops accepting keys.
    await this.ring.refresh().catch(() => undefined);
    return result;
  }

  private commit<Result>(operator: Actor, write: Write<Result>): Promise<Result> {
    return this.database.adminPrisma.$transaction(async (transaction) => {
      const store = new KeyStore(transaction);
      await store.lock();
      return write(
        store,
        (change) => new ChangeStore(transaction).add(operator, change),
        new GrantStore(transaction),
      );
    });
  }
}
