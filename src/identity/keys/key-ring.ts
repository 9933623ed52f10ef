// This replica's copy of the API keys and the revoked tokens.
// - No credential is looked up in the database. The copy is updated by reading what has changed.
//   Requests share these reads, which are rate limited, so made-up keys cannot flood the database.
// - If a request's key is not in the copy, the copy is updated before the key is refused. So a key
//   that was just created works at once, on every replica.
// - A credential is accepted only if the copy is less than a second old. An older copy is updated
//   first, and if that fails so does the request.

import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { NameSet } from '../../contract/patterns.js';
import { PERIOD_MS } from '../../contract/periods.js';
import { Database } from '../../platform/database/database.js';
import { RevisionFollower } from '../../platform/database/revision-follower.js';
import { Poller } from '../../platform/poller.js';
import { Log } from '../../platform/telemetry/log.js';
import { OutageLog } from '../../platform/telemetry/outage-log.js';
import { idOfHash } from './key-format.js';
import { KeyStore, type StoredKey } from './key-store.js';
import { AuthRefusal, show } from '../refusal.js';
import { ForgottenIds } from '../pseudonyms/forgotten-ids.js';

const POLL_MS = 250;
// This is what makes a revocation hold on every replica within a second.
const MAX_AGE_MS = 800;
// Unknown keys share these reads, so a flood of them costs at most 20 queries a second.
const LEAST_GAP_MS = 50;
const KEYS_PER_STATEMENT = 2000;
/** For this long, a key that has ended is refused as expired or revoked, and then as unknown. */
const REMEMBER_ENDED_MS = 7 * PERIOD_MS.day;

export interface HeldKey extends Pick<
  StoredKey,
  | 'id'
  | 'hash'
  | 'account'
  | 'subject'
  | 'plan'
  | 'role'
  | 'until'
  | 'revokedAt'
  | 'pausesAt'
  | 'replacedBy'
> {
  skills: NameSet | undefined;
}

function held(key: StoredKey): HeldKey {
  const { id, hash, account, subject, plan, role, until, revokedAt, pausesAt, replacedBy, skills } =
    key;
  const scope = skills.length > 0 ? new NameSet(skills) : undefined;
  return {
    id,
    hash,
    account,
    subject,
    plan,
    role,
    until,
    revokedAt,
    pausesAt,
    replacedBy,
    skills: scope,
  };
}

class Copy {
  readonly keys = new Map<string, HeldKey>();
  readonly revokedTokens = new Set<string>();
  readonly forgottenIds = new ForgottenIds();
  private latestForgottenEnd = -Infinity;

  /** Whether a key that is still valid was forgotten while the clock was wrongly ahead. */
  get lacksLiveKey(): boolean {
    return Date.now() < this.latestForgottenEnd;
  }

  async addChangesAfter(revision: bigint, store: KeyStore): Promise<void> {
    for (const jti of await store.tokensRevokedAfter(revision)) this.revokedTokens.add(jti);
    let after: bigint | undefined = revision;
    while (after !== undefined) {
      const changed = await store.changedAfter(after, KEYS_PER_STATEMENT);
      for (const key of changed) this.hold(held(key));
      after = changed[KEYS_PER_STATEMENT - 1]?.revision;
    }
  }

  hold(key: HeldKey): void {
    const end = (key.revokedAt ?? key.until)?.getTime() ?? Infinity;
    if (Date.now() - end <= REMEMBER_ENDED_MS) {
      this.keys.set(key.id, key);
      return;
    }
    this.keys.delete(key.id);
    this.latestForgottenEnd = Math.max(this.latestForgottenEnd, end);
  }
}

@Injectable()
export class KeyRing implements OnModuleInit, OnApplicationShutdown {
  private copy = new Copy();
  /** When the last read began, and the last one that succeeded, by performance.now(). */
  private triedAt = -Infinity;
  private confirmedAt = -Infinity;
  private reading?: Promise<void>;
  private forgetTimer?: NodeJS.Timeout;
  private readonly store: KeyStore;
  private readonly follower: RevisionFollower;
  private readonly poller: Poller;

  constructor(
    private readonly database: Database,
    log: Log,
  ) {
    const { controlPrisma } = database;
    this.store = new KeyStore(controlPrisma);
    this.follower = new RevisionFollower(controlPrisma, 'key_revision', log);
    this.poller = new Poller({
      poll: () => this.reading ?? this.refresh(),
      pauseMs: POLL_MS,
      outageLog: new OutageLog(log, {
        warning: 'Keys and revocations cannot be read, so requests are told to try again',
        recovery: 'Keys and revocations are up to date again',
      }),
    });
  }

  async onModuleInit(): Promise<void> {
    await this.refresh();
    this.poller.start();
    const forgetLongEnded = () => this.copy.keys.forEach((key) => this.copy.hold(key));
    this.forgetTimer = setInterval(forgetLongEnded, PERIOD_MS.day);
  }

  onApplicationShutdown(): void {
    void this.poller.stop();
    clearInterval(this.forgetTimer);
  }

  /** Whether a credential may be accepted on what the copy says now. */
  get isRecent(): boolean {
    return performance.now() - this.confirmedAt <= MAX_AGE_MS;
  }

  /** Resolves once the copy is recent enough for a request that arrives now. */
  whenRecent(): Promise<void> {
    return this.confirmAsOf(performance.now() - MAX_AGE_MS);
  }

  /** Resolves once the copy has every change that was committed before this call. */
  refresh(): Promise<void> {
    return this.confirmAsOf(performance.now());
  }

  get forgotten(): ForgottenIds {
    return this.copy.forgottenIds;
  }

  find(keyHash: string): HeldKey | undefined {
    const key = this.copy.keys.get(idOfHash(keyHash));
    return key?.hash === keyHash ? key : undefined;
  }

  byId(id: string): HeldKey | undefined {
    return this.copy.keys.get(id);
  }

  /** `credential` is a key's id or a token's `jti`. */
  isRevoked(credential: string | null): boolean {
    if (credential === null) return false;
    const { keys, revokedTokens } = this.copy;
    const isToken = revokedTokens.size > 0 && revokedTokens.has(credential.toLowerCase());
    return isToken || Boolean(keys.get(credential)?.revokedAt);
  }

  /** Rejects with AuthRefusal, or with the database's error if it cannot tell. */
  async requireUnrevoked(credential: string | null): Promise<void> {
    await this.whenRecent();
    if (this.isRevoked(credential)) throw new AuthRefusal('revoked', show(credential));
  }

  private async confirmAsOf(moment: number): Promise<void> {
    while (this.confirmedAt < moment) {
      await (this.reading ??= this.read().finally(() => (this.reading = undefined)));
    }
  }

  private async read(): Promise<void> {
    const waitMs = this.triedAt + LEAST_GAP_MS - performance.now();
    if (waitMs > 0) await sleep(waitMs);
    this.triedAt = performance.now();
    if (this.copy.lacksLiveKey) this.follower.startOver();
    await this.follower.catchUp(async (after) => {
      const copy = after === undefined ? new Copy() : this.copy;
      await copy.addChangesAfter(after ?? 0n, this.store);
      await copy.forgottenIds.catchUp(this.database.controlPrisma);
      this.copy = copy;
    });
    this.confirmedAt = this.triedAt;
  }
}
