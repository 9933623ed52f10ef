import { Injectable } from '@nestjs/common';
import type { DropCause } from '../contract/schemas/index.js';
import { Database } from '../platform/database/database.js';
import { Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { TrustedClock } from '../platform/trusted-clock.js';
import { shouldSplit, grownLimit, mayBeEventsFault, entryCountOf } from './batches.js';
import {
  DeliveryStore,
  bodyDigestOf,
  LONGEST_DELAY_MS,
  type Delivery,
  type Unsent,
} from './delivery-store.js';
import { Feeds } from './feeds.js';
import { post, type PostFailure } from './post.js';
import type { Subscription } from './subscription-store.js';
import { OWED_MS, Subscriptions } from './subscriptions.js';

// A round reads, stores and acknowledges several events together. With queries for each event, a
// busy gateway would make calls faster than it could report them.
const ROUND = { events: 8, rows: 2000, ms: 1000 };
const FAILURES_BEFORE_SETTING_ASIDE = 3;
const SHORT_OUTAGE_DELAY_MS = 15_000;

/** 1, 2, 4, 8 and 15 seconds; then a tenth of the outage so far, up to five minutes. */
export function retryDelayMs({ failures, ageMs }: Delivery, { retryAfterMs = 0 }: PostFailure) {
  const backoffMs = Math.min(1000 * 2 ** failures, Math.max(SHORT_OUTAGE_DELAY_MS, ageMs / 10));
  return Math.min(Math.max(backoffMs, retryAfterMs), LONGEST_DELAY_MS);
}

/** A subscription, and the most rows that its receiver is sent in one event just now. */
type Target = Subscription & { mostRows: number };

const logFields = ({ webhook, feed }: Subscription) => ({ webhook: webhook.name, type: feed });

/**
 * Sends a subscription's events, one at a time. A subscription is one webhook and one type of event.
 * Events go in order, except that later ones pass an event that the receiver keeps rejecting.
 */
@Injectable()
export class WebhookSender {
  private readonly store: DeliveryStore;

  constructor(
    private readonly subscriptions: Subscriptions,
    private readonly feeds: Feeds,
    private readonly clock: TrustedClock,
    private readonly metrics: Metrics,
    private readonly log: Log,
    database: Database,
  ) {
    this.store = new DeliveryStore(database.adminPrisma);
  }

  /** Resolves when nothing more is due. The URL and secret are read afresh for each round. */
  async sendAll(id: string, stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const subscription = this.subscriptions.current.find((each) => each.id === id);
      const work = subscription && (await this.store.workOf(id));
      if (!work) return;
      const target = { ...subscription, mostRows: work.mostRows };
      if (work.due) await this.send(target, await this.reopen(target, work.due), stop);
      else if (work.unsent) await this.send(target, await this.open(target, work.unsent), stop);
      else return;
    }
  }

  /** Groups the next unsent rows into events, and stores those so that a retry has the same id. */
  private async open(target: Target, unsent: Unsent): Promise<Delivery[]> {
    const { id, webhook, feed, mostRows } = target;
    const { after, missed } = unsent;
    if (missed > 0) {
      await this.store.skipMissed(id, unsent);
      this.metrics.countDelivery(webhook.name, 'dropped');
      const fields = { ...logFields(target), missed };
      this.log.error(fields, 'A webhook was away for so long that rows were purged unsent');
    }
    const entries = feed === 'calls' ? Math.min(mostRows * ROUND.events, ROUND.rows) : 1;
    const last = Math.min(unsent.last, after + entries);
    return this.store.open(id, await this.feeds.batchesOf(feed, { after, last }, mostRows));
  }

  /** Rebuilds a stored event's body. If that must shrink or has changed, it gets a new id. */
  private async reopen({ feed, mostRows }: Target, due: Delivery): Promise<Delivery[]> {
    const batch = (await this.feeds.batchesOf(feed, due, mostRows))[0]!;
    if (batch.last === due.last && bodyDigestOf(batch) === due.digest)
      return [{ ...due, ...batch }];
    const recut = await this.store.recut(due, batch);
    return recut ? [recut] : [];
  }

  /** Sends until one is not accepted or the round's time is up. The others stay due. */
  private async send(target: Target, deliveries: Delivery[], stop: AbortSignal): Promise<void> {
    const endsAt = performance.now() + ROUND.ms;
    const accepted: Delivery[] = [];
    let { mostRows } = target;
    let failure: PostFailure | undefined;
    try {
      for (const delivery of deliveries) {
        const [{ id, body }, startedAt] = [delivery, performance.now()];
        if (body === undefined) return await this.giveUp(target, delivery, 'purged');
        failure = await post(target.webhook, { id, body }, stop);
        this.metrics.countDelivery(target.webhook.name, failure ? 'failed' : 'delivered');
        if (failure) break;
        accepted.push(delivery);
        const wasFull = entryCountOf(delivery) >= target.mostRows;
        if (wasFull) mostRows = grownLimit(mostRows, performance.now() - startedAt);
        if (performance.now() > endsAt) break;
      }
    } finally {
      if (accepted.length > 0) await this.acknowledge(target, accepted, mostRows);
    }
    if (failure) await this.handleFailure(target, deliveries[accepted.length]!, failure);
  }

  private async acknowledge(target: Target, accepted: Delivery[], mostRows: number) {
    await this.store.succeed(target.id, accepted, mostRows);
    if (accepted[0]!.failures === 0) return;
    this.log.info(logFields(target), 'A webhook takes events again');
    await this.store.makeDue([target.id]);
  }

  private async handleFailure(target: Target, delivery: Delivery, failure: PostFailure) {
    const { message, sign, retryAfterMs = 0 } = failure;
    if (sign === 'gone') return this.subscriptions.pause(target.webhook.name, message);

    const bytes = Buffer.byteLength(delivery.body!);
    const circumstances = { ...delivery, bytes, mostRows: target.mostRows };
    if (entryCountOf(delivery) === 1 || !shouldSplit(failure, circumstances)) {
      return this.retryLater(target, delivery, failure);
    }
    const rows = Math.ceil(entryCountOf(delivery) / 2);
    await this.store.limitRows(target.id, rows);
    await this.store.fail(delivery, message, Math.min(retryAfterMs, LONGEST_DELAY_MS), false);
    const fields = { ...logFields(target), id: delivery.id, reason: message, rows };
    this.log.info(fields, 'An event was not accepted; its rows will be sent as smaller events');
  }

  private async retryLater(target: Target, delivery: Delivery, failure: PostFailure) {
    const { id, failures, createdAt, isOvertaken } = delivery;
    const { message } = failure;
    // An event that the receiver keeps rejecting is set aside, so that later ones can pass it.
    const setsAside =
      mayBeEventsFault(failure, delivery) && failures + 1 >= FAILURES_BEFORE_SETTING_ASIDE;
    await this.store.fail(delivery, message, retryDelayMs(delivery, failure), setsAside);
    // It is dropped only once it is a week old and the receiver has accepted a later event.
    if (setsAside && isOvertaken && (await this.clock.now()) - createdAt > OWED_MS) {
      return this.giveUp(target, delivery, 'refused', message);
    }
    const fields = { ...logFields(target), id, reason: message };
    const level = failures === 0 ? 'warn' : 'debug';
    this.log[level](fields, 'An event was not accepted; it will be retried');
  }

  private async giveUp(
    target: Target,
    delivery: Delivery,
    cause: DropCause,
    reason = 'its rows were purged',
  ): Promise<void> {
    await this.store.drop(delivery, cause);
    this.metrics.countDelivery(target.webhook.name, 'dropped');
    this.log.error({ ...logFields(target), id: delivery.id, reason }, 'An event was given up');
  }
}
