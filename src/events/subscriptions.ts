import { Injectable, type OnModuleInit } from '@nestjs/common';
import { isDeepStrictEqual } from 'node:util';
import { Catalog } from '../catalog/catalog.js';
import type { Snapshot } from '../catalog/snapshot.js';
import { isSubscribed } from '../catalog/file/webhook-schema.js';
import { PERIOD_MS } from '../contract/periods.js';
import { EVENT_TYPES } from '../contract/schemas/index.js';
import { FeedStore } from '../metering/ledger/feed-store.js';
import { ThresholdStore } from './threshold-store.js';
import { Database } from '../platform/database/database.js';
import { Feeds } from './feeds.js';
import { SubscriptionStore, type Subscription } from './subscription-store.js';

/** The 72 hours of outage that are promised, and time to send what has piled up. */
export const OWED_MS = 7 * PERIOD_MS.day;
// A webhook that leaves the file by mistake, or during a rollout, loses nothing if it is put back.
const REMEMBERED_MS = PERIOD_MS.day;

/** What the file's webhooks subscribe to, and what must be kept for them. */
@Injectable()
export class Subscriptions implements OnModuleInit {
  private readonly bySnapshot = new WeakMap<Snapshot, Subscription[]>();
  private readonly store: SubscriptionStore;

  constructor(
    private readonly catalog: Catalog,
    private readonly feeds: Feeds,
    private readonly database: Database,
  ) {
    this.store = new SubscriptionStore(database.adminPrisma);
  }

  get current(): Subscription[] {
    return this.bySnapshot.get(this.catalog.current) ?? [];
  }

  onModuleInit(): Promise<void> {
    return this.renew();
  }

  /** Before a reload takes effect, so that a new webhook gets all that happens from then on. */
  async adopt(snapshot: Snapshot): Promise<void> {
    const isSame = isDeepStrictEqual(snapshot.webhooks, this.catalog.current.webhooks);
    if (isSame) this.bySnapshot.set(snapshot, this.current);
    else await this.renew(snapshot);
  }

  /** Makes the subscriptions that are missing, and marks the others as still wanted. */
  async renew(snapshot = this.catalog.current): Promise<void> {
    await this.catchUp(snapshot);
    const names = snapshot.webhooks.map(({ name }) => name);
    const subscriptions: Subscription[] = [];
    for (const webhook of snapshot.webhooks) {
      for (const feed of webhook.events) {
        subscriptions.push(await this.store.subscribe(webhook, feed, names));
      }
    }
    this.bySnapshot.set(snapshot, subscriptions);
  }

  async catchUp(snapshot = this.catalog.current, signal?: AbortSignal): Promise<void> {
    for (const feed of EVENT_TYPES) {
      if (isSubscribed(snapshot, feed)) await this.feeds.catchUp(feed, signal);
    }
  }

  /**
   * Deletes what events no longer need. Resolves to how long calls must be kept just now: longer
   * than `retentionMs` while a receiver is behind.
   */
  async purge(retentionMs: number, now: number, signal?: AbortSignal): Promise<number> {
    // The purge can start first, and after a long stop every subscription looks unwanted.
    if (!this.bySnapshot.has(this.catalog.current)) await this.renew();
    const wanted = this.current.map(({ id }) => id);
    await this.store.forgetUnseen(now - REMEMBERED_MS, wanted);
    const owed = retentionMs < OWED_MS ? await this.store.oldestOwedCall() : undefined;
    const keptMs = Math.max(retentionMs, Math.min(now - (owed ?? now) + 1, OWED_MS));

    const pages = new FeedStore(this.database.adminPrisma);
    await pages.purge('calls', now - keptMs, signal);
    const thresholdsBefore = now - Math.max(retentionMs, OWED_MS);
    await pages.purge('quota.threshold', thresholdsBefore, signal);
    await new ThresholdStore(this.database.adminPrisma).purge(thresholdsBefore, signal);
    return keptMs;
  }
}
