import { randomUUID } from 'node:crypto';
import type { DropCause } from '../contract/schemas/index.js';
import { lastPlaceOf, type Stretch } from '../metering/ledger/feed-store.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { digestOf } from '../platform/digest.js';
import { sql, type Sql } from '../platform/database/sql.js';
import { MOST_ROWS, type EventBatch } from './batches.js';

export const LONGEST_DELAY_MS = 300_000;
// A receiver that refuses this many events of one type is itself at fault, so later ones wait.
const MOST_SET_ASIDE = 20;

/** An event that is stored until its receiver accepts it. */
export interface Delivery extends EventBatch {
  id: string;
  /** A hash of the body. Null for the remainder of a split, and for an event that 0.2.0 stored. */
  digest: string | null;
  failures: number;
  createdAt: number;
  ageMs: number;
  /** Whether the receiver has accepted a later event. */
  isOvertaken: boolean;
}

/** The entries from which new deliveries may be made now. */
export interface Unsent extends Stretch {
  /** How many entries before these were purged without being sent. */
  missed: number;
}

interface Work {
  /** The oldest delivery that is due. */
  due: Delivery | null;
  unsent: Unsent | null;
  mostRows: number;
}

// These fragments refer to a subscription as `s`, and to a delivery as `d`.
export const LAST_PLACE = lastPlaceOf(sql`s.feed`);
export const FIRST_UNSENT = sql`greatest(s.place, (
  SELECT last_place - size FROM feed_pages WHERE feed = s.feed ORDER BY last_place LIMIT 1))`;
// A due time beyond any retry's delay means that the clock has stepped back, so it counts as now.
const IS_DUE = sql`
  (d.due_at <= clock_timestamp() OR d.due_at > now() + ${LONGEST_DELAY_MS * 2} * INTERVAL '1 ms')
  AND NOT EXISTS (SELECT FROM deliveries earlier WHERE earlier.subscription_id = s.id
                  AND earlier.after_place < d.after_place AND NOT earlier.is_set_aside)`;
const MAY_OPEN_MORE = sql`s.place < ${LAST_PLACE} AND (
  SELECT count(*) < ${MOST_SET_ASIDE} AND bool_and(is_set_aside) IS NOT FALSE
  FROM deliveries WHERE subscription_id = s.id)`;

export const bodyDigestOf = ({ body = '' }: EventBatch): string => digestOf(body);

/** Adds the WITH query `dropped (subscription_id, count, feed_from)` to the dropped totals. */
const recordDropped = (cause: DropCause): Sql => sql`
  INSERT INTO dropped_entries AS total (subscription_id, cause, count, first_at, last_at, feed_from)
  SELECT subscription_id, ${cause}, count, now(), now(), feed_from FROM dropped
  ON CONFLICT (subscription_id, cause) DO UPDATE SET count = total.count + excluded.count,
    last_at = now(), feed_from = least(total.feed_from, excluded.feed_from)`;

/** The events that each subscription's receiver has yet to accept. */
export class DeliveryStore {
  constructor(private readonly db: PrismaClient) {}

  /** Those of the subscriptions that have something to send now. */
  async withWork(ids: string[]): Promise<string[]> {
    const rows = await this.db.$queryRaw<{ id: string }[]>`
      SELECT id::text FROM subscriptions s
      WHERE id = ANY (${ids}::uuid[]) AND paused_at IS NULL AND (${MAY_OPEN_MORE}
        OR EXISTS (SELECT FROM deliveries d WHERE subscription_id = s.id AND ${IS_DUE}))`;
    return rows.map(({ id }) => id);
  }

  /** Undefined if the subscription is paused or gone. */
  async workOf(subscription: string): Promise<Work | undefined> {
    const [work] = await this.db.$queryRaw<Work[]>`
      SELECT (SELECT json_build_object(
                'id', d.id, 'after', after_place, 'last', last_place, 'failures', failures,
                'digest', digest, 'createdAt', epoch_ms(created_at),
                'ageMs', epoch_ms(now()) - epoch_ms(created_at),
                'isOvertaken', s.accepted_place > last_place)
              FROM deliveries d WHERE subscription_id = s.id AND ${IS_DUE}
              ORDER BY after_place LIMIT 1) AS due,
             (SELECT json_build_object('after', after, 'last', ${LAST_PLACE}, 'missed', after - s.place)
              FROM (SELECT ${FIRST_UNSENT} AS after) first WHERE ${MAY_OPEN_MORE}) AS unsent,
             coalesce(batch_rows, ${MOST_ROWS}::integer) AS "mostRows"
      FROM subscriptions s WHERE id = ${subscription}::uuid AND paused_at IS NULL`;
    return work;
  }

  /** Stores consecutive batches. Resolves to none if another replica has got to them first. */
  async open(subscription: string, batches: EventBatch[]): Promise<Delivery[]> {
    const untried = { failures: 0, createdAt: Date.now(), ageMs: 0, isOvertaken: false };
    const deliveries = batches.map((batch) => {
      return { ...batch, ...untried, id: randomUUID(), digest: bodyDigestOf(batch) };
    });
    const rows = JSON.stringify(deliveries, ['id', 'after', 'last', 'digest']);
    const opened = await this.db.$executeRaw`
      WITH moved AS (
        UPDATE subscriptions SET place = ${batches.at(-1)!.last}::bigint
        WHERE id = ${subscription}::uuid AND place = ${batches[0]!.after}::bigint RETURNING id)
      INSERT INTO deliveries (id, subscription_id, after_place, last_place, digest, due_at)
      SELECT batch.id, moved.id, after, last, digest, now()
      FROM moved, json_to_recordset(${rows}::json)
                  AS batch (id uuid, after bigint, last bigint, digest text)`;
    return opened ? deliveries : [];
  }

  /**
   * Replaces the delivery's entries with this batch, which is their start or all of them. The rest
   * become a delivery of their own. Undefined if another replica has changed it meanwhile.
   */
  async recut(delivery: Delivery, batch: EventBatch): Promise<Delivery | undefined> {
    const keepsId = delivery.digest === null && batch.last === delivery.last;
    const [id, digest] = [keepsId ? delivery.id : randomUUID(), bodyDigestOf(batch)];
    const changed = await this.db.$queryRaw<unknown[]>`
      WITH head AS (
        UPDATE deliveries SET id = ${id}::uuid, last_place = ${batch.last}::bigint, digest = ${digest}
        WHERE id = ${delivery.id}::uuid AND digest IS NOT DISTINCT FROM ${delivery.digest}::text
        RETURNING subscription_id, last_place, created_at
      ), rest AS (
        INSERT INTO deliveries (id, subscription_id, after_place, last_place, created_at, due_at)
        SELECT gen_random_uuid(), subscription_id, last_place, ${delivery.last}::bigint, created_at, now()
        FROM head WHERE last_place < ${delivery.last}::bigint)
      SELECT 1 AS changed FROM head`;
    return changed.length > 0 ? { ...delivery, ...batch, id, digest } : undefined;
  }

  async succeed(subscription: string, accepted: Delivery[], mostRows: number): Promise<void> {
    await this.db.$executeRaw`
      WITH done AS (DELETE FROM deliveries WHERE id = ANY (${accepted.map(({ id }) => id)}::uuid[]))
      UPDATE subscriptions SET delivered_at = now(), batch_rows = ${mostRows}::integer,
        accepted_place = greatest(accepted_place, ${accepted.at(-1)!.last}::bigint)
      WHERE id = ${subscription}::uuid`;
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

  /** Larger deliveries are cut down to the new limit when they are next due. */
  async limitRows(subscription: string, batchRows: number): Promise<void> {
    await this.db.subscription.updateMany({ where: { id: subscription }, data: { batchRows } });
  }

  async drop({ id }: Delivery, cause: DropCause): Promise<void> {
    const enteredFeedAt = sql`
      SELECT placed_at FROM subscriptions s JOIN feed_pages page USING (feed)
      WHERE s.id = d.subscription_id AND page.last_place > d.after_place AND ${cause} = 'refused'
      ORDER BY page.last_place LIMIT 1`;
    await this.db.$executeRaw`
      WITH dropped AS (
        DELETE FROM deliveries d WHERE id = ${id}::uuid
        RETURNING subscription_id, last_place - after_place AS count, (${enteredFeedAt}) AS feed_from)
      ${recordDropped(cause)}`;
  }

  /** Moves the subscription past the entries that were purged before they became events. */
  async skipMissed(subscription: string, { after, missed }: Unsent): Promise<void> {
    await this.db.$executeRaw`
      WITH dropped AS (
        UPDATE subscriptions SET place = ${after}::bigint
        WHERE id = ${subscription}::uuid AND place = ${after - missed}::bigint
        RETURNING id AS subscription_id, ${missed}::bigint AS count, NULL::timestamptz AS feed_from)
      ${recordDropped('purged')}`;
  }

  async makeDue(subscriptions: string[]): Promise<void> {
    await this.db.$executeRaw`
      UPDATE deliveries SET due_at = now() WHERE subscription_id = ANY (${subscriptions}::uuid[])`;
  }
}
