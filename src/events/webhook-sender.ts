import { Injectable } from '@nestjs/common';
import type { Stretch } from '../metering/ledger/feed-store.js';
import { Database } from '../platform/database/database.js';
import { Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { Feeds } from './feeds.js';
import { post, type PostFailure } from './post.js';
import {
  LONGEST_DELAY_MS,
  SubscriptionStore,
  type Delivery,
  type Subscription,
  type Unsent,
} from './subscription-store.js';
import { OWED_MS, Subscriptions } from './subscriptions.js';

const MOST_CALLS = 500;
// Under the 1 MB at which many servers refuse a body, however long one account's ids are.
const MOST_BYTES = 512 * 1024;
const FAILURES_BEFORE_SETTING_ASIDE = 3;
const SHORT_OUTAGE_DELAY_MS = 15_000;

/** 1, 2, 4, 8 and 15 seconds; then a tenth of the outage so far, up to five minutes. */
export function retryDelayMs({ failures, ageMs }: Delivery, { retryAfterMs = 0 }: PostFailure) {
  const backoffMs = Math.min(1000 * 2 ** failures, Math.max(SHORT_OUTAGE_DELAY_MS, ageMs / 10));
  return Math.min(Math.max(backoffMs, retryAfterMs), LONGEST_DELAY_MS);
}

/** Sends one subscription's events, one at a time and in order. */
@Injectable()
export class WebhookSender {
  private readonly store: SubscriptionStore;

  constructor(
    private readonly subscriptions: Subscriptions,
    private readonly feeds: Feeds,
    private readonly metrics: Metrics,
    private readonly log: Log,
    database: Database,
  ) {
    this.store = new SubscriptionStore(database.adminPrisma);
  }

  /** Resolves when nothing more is due. The URL and secret are read afresh for each event. */
  async sendAll(id: string, stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const subscription = this.subscriptions.current.find((each) => each.id === id);
      if (!subscription) return;
      const { due, unsent } = await this.store.workOf(id);
      if (due) await this.send(subscription, due, await this.bodyOf(subscription, due), stop);
      else if (unsent) await this.sendNew(subscription, unsent, stop);
      else return;
    }
  }

  private async bodyOf({ feed }: Subscription, stretch: Stretch): Promise<string | undefined> {
    const event = await this.feeds.eventOf(feed, stretch);
    return event && JSON.stringify(event);
  }

  private async sendNew(subscription: Subscription, unsent: Unsent, stop: AbortSignal) {
    const { after, last, missed } = unsent;
    if (missed > 0) {
      const fields = { webhook: subscription.webhook.name, type: subscription.feed, missed };
      this.log.error(fields, 'A webhook was away for so long that rows were purged unsent');
    }
    let size = subscription.feed === 'calls' ? Math.min(last - after, MOST_CALLS) : 1;
    let body = await this.bodyOf(subscription, { after, last: after + size });
    while (size > 1 && Buffer.byteLength(body ?? '') > MOST_BYTES) {
      size = Math.ceil(size / 2);
      body = await this.bodyOf(subscription, { after, last: after + size });
    }
    const delivery = await this.store.open(subscription.id, { after, last: after + size });
    if (delivery) await this.send(subscription, delivery, body, stop);
  }

  private async send(
    subscription: Subscription,
    delivery: Delivery,
    body: string | undefined,
    stop: AbortSignal,
  ): Promise<void> {
    if (body === undefined) return this.giveUp(subscription, delivery, 'its rows were purged');
    const { id, webhook, feed } = subscription;
    const failure = await post(webhook, { id: delivery.id, body }, stop);
    this.metrics.countDelivery(webhook.name, failure ? 'failed' : 'delivered');
    if (failure) return this.retryLater(subscription, delivery, failure);

    await this.store.succeed(id, delivery);
    if (delivery.failures === 0) return;
    this.log.info({ webhook: webhook.name, type: feed }, 'A webhook takes events again');
    await this.store.makeDue([id]);
  }

  private async retryLater(subscription: Subscription, delivery: Delivery, failure: PostFailure) {
    const { id, failures, ageMs, isOvertaken } = delivery;
    const { message, mayBeTheEvent = false } = failure;
    // One event that a receiver chokes on must not keep the rest from it.
    const setsAside = mayBeTheEvent && failures + 1 >= FAILURES_BEFORE_SETTING_ASIDE;
    await this.store.fail(delivery, message, retryDelayMs(delivery, failure), setsAside);
    if (setsAside && isOvertaken && ageMs > OWED_MS) {
      return this.giveUp(subscription, delivery, message);
    }
    const fields = { webhook: subscription.webhook.name, type: subscription.feed, id };
    const level = failures === 0 ? 'warn' : 'debug';
    this.log[level](
      { ...fields, reason: message },
      'An event was not accepted; it will be retried',
    );
  }

  private async giveUp({ webhook, feed }: Subscription, delivery: Delivery, reason: string) {
    await this.store.drop(delivery);
    this.metrics.countDelivery(webhook.name, 'dropped');
    const fields = { webhook: webhook.name, type: feed, id: delivery.id, reason };
    this.log.error(fields, 'An event was given up');
  }
}
