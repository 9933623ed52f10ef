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
import { Log } from '../platform/telemetry/log.js';
import { Feeds } from './feeds.js';
import { SubscriptionStore, type Subscription } from './subscription-store.js';

/** How long unsent events are kept: the promised 72 hours of outage, and time to send the backlog. */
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
    private readonly log: Log,
  ) {
    this.store = new SubscriptionStore(database.adminPrisma);
  }

  get current(): Subscription[] {
    return this.bySnapshot.get(this.catalog.current) ?? [];
  }

  onModuleInit(): Promise<void> {
    return this.renew();
  }

  /** Call it before a reload takes effect, so that a new webhook gets everything from then on. */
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

  /** Stops all of a webhook's events, on every replica, and keeps them until it is resumed. */
  async pause(webhook: string, reason: string): Promise<void> {
    if (!(await this.store.pause(webhook, reason))) return;
    this.log.error({ webhook, reason }, 'A webhook is paused until it accepts a test event');
  }

  async resume(webhook: string): Promise<void> {
    if (await this.store.resume(webhook)) this.log.info({ webhook }, 'A webhook is resumed');
  }

  /**
   * Deletes what events no longer need. Resolves to how long calls must be kept just now: longer
   * than `retentionMs` while a receiver is behind or paused.
   */
  async purge(retentionMs: number, now: number, signal?: AbortSignal): Promise<number> {
    // The purge can start first, and after a long stop every subscription looks unwanted.
    if (!this.bySnapshot.has(this.catalog.current)) await this.renew();
    const wanted = this.current.map(({ id }) => id);
    await this.store.forgetUnseen(now - REMEMBERED_MS, wanted);
    const oldestCall = await this.store.oldestOwed('calls', now - OWED_MS);
    const keptMs = Math.max(retentionMs, now - oldestCall + 1);

    const pages = new FeedStore(this.database.adminPrisma);
    await pages.purge('calls', now - keptMs, signal);
    await pages.purge('approval.requested', now - Math.max(retentionMs, OWED_MS), signal);
    await pages.purge('checkpoint', now - OWED_MS, signal);
    const oldestThreshold = await this.store.oldestOwed('quota.threshold', now - OWED_MS);
    const thresholdsBefore = Math.min(now - Math.max(retentionMs, OWED_MS), oldestThreshold - 1);
    await pages.purge('quota.threshold', thresholdsBefore, signal);
    await new ThresholdStore(this.database.adminPrisma).purge(thresholdsBefore, signal);
    return keptMs;
  }
}
