import type { WebhookConfig } from '../catalog/file/webhook-schema.js';
import type { DroppedEntries, EventType } from '../contract/schemas/index.js';
import { lastPlaceOf } from '../metering/ledger/feed-store.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { raw, sql, time } from '../platform/database/sql.js';
import { FIRST_UNSENT, LAST_PLACE } from './delivery-store.js';

/** A webhook has one subscription for each type of event that it takes. */
export interface Subscription {
  id: string;
  webhook: WebhookConfig;
  feed: EventType;
}

export interface Standing {
  id: string;
  backlog: number;
  waitingSince: Date | null;
  nextAttemptAt: Date | null;
  deliveredAt: Date | null;
  failedAt: Date | null;
  error: string | null;
  pausedAt: Date | null;
  dropped: Omit<DroppedEntries, 'type'>[];
}

const isoTime = (column: string) =>
  raw(`to_char(${column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`);

// The pages that a subscription `s` has yet to accept.
const OWED_PAGES = sql`feed_pages WHERE feed = s.feed AND last_place > least(
  s.place, (SELECT min(after_place) FROM deliveries WHERE subscription_id = s.id))`;

/** How far each webhook has got, and whether it is paused. */
export class SubscriptionStore {
  constructor(private readonly db: PrismaClient) {}

  /**
   * A new subscription starts at the end of its feed, and is paused if its webhook is. One with the
   * same URL, whose name is not among the file's `names`, was renamed and is taken over.
   */
  async subscribe(webhook: WebhookConfig, feed: EventType, names: string[]): Promise<Subscription> {
    const { name, urlDigest } = webhook;
    await this.db.$executeRaw`
      UPDATE subscriptions SET webhook = ${name}
      WHERE id = (SELECT id FROM subscriptions WHERE feed = ${feed} AND url_digest = ${urlDigest}
                  AND webhook <> ALL (${names}::text[]) ORDER BY seen_at DESC LIMIT 1)
        AND NOT EXISTS (SELECT FROM subscriptions WHERE feed = ${feed} AND webhook = ${name})`;
    const [{ id }] = await this.db.$queryRaw<[{ id: string }]>`
      INSERT INTO subscriptions (id, webhook, feed, url_digest, place, seen_at, paused_at)
      VALUES (gen_random_uuid(), ${name}, ${feed}, ${urlDigest}, ${lastPlaceOf(sql`${feed}`)}, now(),
              (SELECT min(paused_at) FROM subscriptions WHERE webhook = ${name}))
      ON CONFLICT (webhook, feed) DO UPDATE SET url_digest = excluded.url_digest, seen_at = now()
      RETURNING id::text`;
    return { id, webhook, feed };
  }

  async forgetUnseen(since: number, except: string[]): Promise<void> {
    await this.db.$executeRaw`
      WITH gone AS (
        DELETE FROM subscriptions WHERE seen_at < ${time(since)} AND id <> ALL (${except}::uuid[])
        RETURNING id
      ), totals AS (DELETE FROM dropped_entries WHERE subscription_id IN (SELECT id FROM gone))
      DELETE FROM deliveries WHERE subscription_id IN (SELECT id FROM gone)`;
  }

  /** Resolves to false if it was paused already. */
  async pause(webhook: string, error: string): Promise<boolean> {
    const paused = await this.db.$executeRaw`
      UPDATE subscriptions SET paused_at = now(), failed_at = now(), error = ${error}
      WHERE webhook = ${webhook} AND paused_at IS NULL`;
    return paused > 0;
  }

  /** Also restarts the days until a refused event is dropped. False if it was not paused. */
  async resume(webhook: string): Promise<boolean> {
    const resumed = await this.db.$queryRaw<unknown[]>`
      WITH resumed AS (
        UPDATE subscriptions SET paused_at = NULL, resumed_at = now()
        WHERE webhook = ${webhook} AND paused_at IS NOT NULL RETURNING id
      ), renewed AS (
        UPDATE deliveries SET created_at = now() WHERE subscription_id IN (SELECT id FROM resumed))
      SELECT id::text FROM resumed`;
    return resumed.length > 0;
  }

  standings(ids: string[]): Promise<Standing[]> {
    return this.db.$queryRaw<Standing[]>`
      SELECT id::text, delivered_at AS "deliveredAt", failed_at AS "failedAt", error,
             (${LAST_PLACE} - ${FIRST_UNSENT} + coalesce(open.entries, 0))::float8 AS backlog,
             (SELECT placed_at FROM ${OWED_PAGES} ORDER BY last_place LIMIT 1) AS "waitingSince",
             open.retry_at AS "nextAttemptAt", paused_at AS "pausedAt",
             (SELECT coalesce(json_agg(json_build_object(
                'cause', cause, 'count', count, 'firstAt', ${isoTime('first_at')},
                'lastAt', ${isoTime('last_at')}, 'feedFrom', ${isoTime('feed_from')}) ORDER BY cause), '[]')
              FROM dropped_entries WHERE subscription_id = s.id) AS dropped
      FROM subscriptions s, LATERAL (
        SELECT sum(last_place - after_place) AS entries,
               min(due_at) FILTER (WHERE failures > 0) AS retry_at
        FROM deliveries WHERE subscription_id = s.id) open
      WHERE id = ANY (${ids}::uuid[])`;
  }

  /**
   * The time of the oldest entry that some webhook has yet to accept, or Infinity. It is no earlier
   * than `limit`, except for a webhook that has been paused at any time since then. A call goes
   * from running to pending to a page in single commits, so one statement finds it wherever it is.
   */
  async oldestOwed(feed: EventType, limit: number): Promise<number> {
    const unplaced =
      feed === 'calls'
        ? sql`least((SELECT min(at) FROM pending_totals), (SELECT min(at) FROM running_calls))`
        : sql`NULL`;
    const [{ at }] = await this.db.$queryRaw<[{ at: Date | null }]>`
      SELECT min(CASE WHEN paused_at IS NOT NULL OR resumed_at > ${time(limit)} THEN owed.at
                      ELSE greatest(owed.at, ${time(limit)}) END) AS at
      FROM subscriptions s,
           LATERAL (SELECT least((SELECT min(oldest_at) FROM ${OWED_PAGES}), ${unplaced}) AS at) owed
      WHERE feed = ${feed} AND owed.at IS NOT NULL`;
    return at?.getTime() ?? Infinity;
  }
}
