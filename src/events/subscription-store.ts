import { randomUUID } from 'node:crypto';
import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import type { EventType } from '../contract/schemas/index.js';
import { lastPlaceOf, type Stretch } from '../metering/ledger/feed-store.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { sql, time } from '../platform/database/sql.js';

export const LONGEST_DELAY_MS = 300_000;
const MOST_SET_ASIDE = 20;

/** A webhook has one for each type of event that it takes. */
export interface Subscription {
  id: string;
  webhook: WebhookConfig;
  feed: EventType;
}

export interface Delivery extends Stretch {
  id: string;
  failures: number;
  ageMs: number;
  /** Whether the receiver has accepted any event since this one was made. */
  isOvertaken: boolean;
}

/** The entries from which a new delivery may be made now. */
export interface Unsent extends Stretch {
  /** How many before these were purged without being sent. */
  missed: number;
}

interface Work {
  /** The oldest, if several are. */
  due: Delivery | null;
  unsent: Unsent | null;
}

export interface Standing {
  id: string;
  backlog: number;
  waitingSince: Date | null;
  nextAttemptAt: Date | null;
  deliveredAt: Date | null;
  failedAt: Date | null;
  error: string | null;
}

// These are about a subscription `s` and a delivery `d`.
const LAST_PLACE = lastPlaceOf(sql`s.feed`);
const FIRST_UNSENT = sql`greatest(s.place, (
  SELECT last_place - size FROM feed_pages WHERE feed = s.feed ORDER BY last_place LIMIT 1))`;
// A due time beyond any retry's delay means that the clock has stepped back, so it counts as now.
const IS_DUE = sql`
  (d.due_at <= clock_timestamp() OR d.due_at > now() + ${LONGEST_DELAY_MS * 2} * INTERVAL '1 ms')`;
const MAY_GO_ON = sql`s.place < ${LAST_PLACE} AND (
  SELECT count(*) < ${MOST_SET_ASIDE} AND bool_and(is_set_aside) IS NOT FALSE
  FROM deliveries WHERE subscription_id = s.id)`;
const OWED_PAGES = sql`feed_pages WHERE feed = s.feed AND last_place > least(
  s.place, (SELECT min(after_place) FROM deliveries WHERE subscription_id = s.id))`;

/** How far each webhook has got, and the events that it has yet to accept. */
export class SubscriptionStore {
  constructor(private readonly db: PrismaClient) {}

  /** A new one starts at the end of its feed. `names` are those of all the file's webhooks. */
  async subscribe(webhook: WebhookConfig, feed: EventType, names: string[]): Promise<Subscription> {
    const { name, urlDigest } = webhook;
    await this.db.$executeRaw`
      UPDATE subscriptions SET webhook = ${name}
      WHERE id = (SELECT id FROM subscriptions WHERE feed = ${feed} AND url_digest = ${urlDigest}
                  AND webhook <> ALL (${names}::text[]) ORDER BY seen_at DESC LIMIT 1)
        AND NOT EXISTS (SELECT FROM subscriptions WHERE feed = ${feed} AND webhook = ${name})`;
    const [{ id }] = await this.db.$queryRaw<[{ id: string }]>`
      INSERT INTO subscriptions (id, webhook, feed, url_digest, place, seen_at)
      VALUES (gen_random_uuid(), ${name}, ${feed}, ${urlDigest}, ${lastPlaceOf(sql`${feed}`)}, now())
      ON CONFLICT (webhook, feed) DO UPDATE SET url_digest = excluded.url_digest, seen_at = now()
      RETURNING id::text`;
    return { id, webhook, feed };
  }

  async forgetUnseen(since: number, except: string[]): Promise<void> {
    await this.db.$executeRaw`
      WITH gone AS (
        DELETE FROM subscriptions WHERE seen_at < ${time(since)} AND id <> ALL (${except}::uuid[])
        RETURNING id)
      DELETE FROM deliveries WHERE subscription_id IN (SELECT id FROM gone)`;
  }

  /** Those of the subscriptions that have something to send now. */
  async withWork(ids: string[]): Promise<string[]> {
    const rows = await this.db.$queryRaw<{ id: string }[]>`
      SELECT id::text FROM subscriptions s WHERE id = ANY (${ids}::uuid[]) AND (${MAY_GO_ON}
        OR EXISTS (SELECT FROM deliveries d WHERE subscription_id = s.id AND ${IS_DUE}))`;
    return rows.map(({ id }) => id);
  }

  async workOf(id: string): Promise<Work> {
    const [work] = await this.db.$queryRaw<Work[]>`
      SELECT (SELECT json_build_object(
                'id', d.id, 'after', after_place, 'last', last_place, 'failures', failures,
                'ageMs', epoch_ms(now()) - epoch_ms(created_at),
                'isOvertaken', s.delivered_at > created_at IS TRUE)
              FROM deliveries d WHERE subscription_id = s.id AND ${IS_DUE}
              ORDER BY after_place LIMIT 1) AS due,
             (SELECT json_build_object('after', after, 'last', ${LAST_PLACE}, 'missed', after - s.place)
              FROM (SELECT ${FIRST_UNSENT} AS after) first WHERE ${MAY_GO_ON}) AS unsent
      FROM subscriptions s WHERE id = ${id}::uuid`;
    return work ?? { due: null, unsent: null };
  }

  /** Undefined if another replica has already made a delivery of any of these entries. */
  async open(subscription: string, { after, last }: Stretch): Promise<Delivery | undefined> {
    const id = randomUUID();
    const opened = await this.db.$executeRaw`
      WITH moved AS (
        UPDATE subscriptions SET place = ${last}::bigint
        WHERE id = ${subscription}::uuid AND place <= ${after}::bigint RETURNING id)
      INSERT INTO deliveries (id, subscription_id, after_place, last_place, due_at)
      SELECT ${id}::uuid, id, ${after}::bigint, ${last}::bigint, now() FROM moved`;
    return opened ? { id, after, last, failures: 0, ageMs: 0, isOvertaken: false } : undefined;
  }

  async succeed(subscription: string, { id }: Delivery): Promise<void> {
    await this.db.$executeRaw`
      WITH done AS (DELETE FROM deliveries WHERE id = ${id}::uuid)
      UPDATE subscriptions SET delivered_at = now() WHERE id = ${subscription}::uuid`;
  }

  async fail({ id }: Delivery, error: string, delayMs: number, setsAside: boolean): Promise<void> {
    await this.db.$executeRaw`
      WITH failed AS (
        UPDATE deliveries
        SET failures = failures + 1, due_at = now() + ${delayMs}::float8 * INTERVAL '1 ms',
            is_set_aside = ${setsAside}
        WHERE id = ${id}::uuid RETURNING subscription_id)
      UPDATE subscriptions SET failed_at = now(), error = ${error}
      WHERE id = (SELECT subscription_id FROM failed)`;
  }

  async drop({ id }: Delivery): Promise<void> {
    await this.db.delivery.deleteMany({ where: { id } });
  }

  async makeDue(ids: string[]): Promise<void> {
    await this.db.$executeRaw`
      UPDATE deliveries SET due_at = now() WHERE subscription_id = ANY (${ids}::uuid[])`;
  }

  standings(ids: string[]): Promise<Standing[]> {
    return this.db.$queryRaw<Standing[]>`
      SELECT id::text, delivered_at AS "deliveredAt", failed_at AS "failedAt", error,
             (${LAST_PLACE} - ${FIRST_UNSENT} + coalesce(open.entries, 0))::float8 AS backlog,
             (SELECT placed_at FROM ${OWED_PAGES} ORDER BY last_place LIMIT 1) AS "waitingSince",
             open.retry_at AS "nextAttemptAt"
      FROM subscriptions s, LATERAL (
        SELECT sum(last_place - after_place) AS entries,
               min(due_at) FILTER (WHERE failures > 0) AS retry_at
        FROM deliveries WHERE subscription_id = s.id) open
      WHERE id = ANY (${ids}::uuid[])`;
  }

  /**
   * When the oldest call began that some webhook has yet to accept. A call goes from running to
   * pending to a page in single commits, so one statement finds it wherever it is.
   */
  async oldestOwedCall(): Promise<number | undefined> {
    const [{ at }] = await this.db.$queryRaw<[{ at: Date | null }]>`
      SELECT min(least((SELECT min(oldest_at) FROM ${OWED_PAGES}), (SELECT min(at) FROM pending_totals),
                       (SELECT min(at) FROM running_calls))) AS at
      FROM subscriptions s WHERE feed = 'calls'`;
    return at?.getTime();
  }
}
