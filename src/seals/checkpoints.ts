import { Injectable } from '@nestjs/common';
import type { Checkpoint } from '../contract/schemas/index.js';
import { entriesOf, type Intake, type Stretch } from '../metering/ledger/feed-store.js';
import { sql } from '../platform/database/sql.js';
import { digestOf } from '../platform/digest.js';
import { Chain, type StoredSeal } from './chain.js';
import { Sealer } from './sealer.js';

/** The newest seal enters the feed once in each hour, and at once when a webhook first wants it. */
export const HOURLY_CHECKPOINT: Intake = {
  queries: sql`
    taken AS (
      SELECT number FROM seals
      WHERE EXISTS (SELECT FROM subscriptions WHERE feed = 'checkpoint')
        AND date_trunc('hour', now(), 'UTC') IS DISTINCT FROM (
          SELECT date_trunc('hour', oldest_at, 'UTC') FROM feed_pages WHERE feed = 'checkpoint'
          ORDER BY last_place DESC LIMIT 1)
      ORDER BY number DESC LIMIT 1
    ), entries AS (
      SELECT date_trunc('milliseconds', now()) AS at, number, NULL::uuid AS id FROM taken)`,
  order: sql`number`,
  most: Infinity,
};

/** Signed digests of the chain, for others to keep. */
@Injectable()
export class Checkpoints {
  constructor(
    private readonly chain: Chain,
    private readonly sealer: Sealer,
  ) {}

  /** A checkpoint that covers every row that is final by now. */
  async current(): Promise<Checkpoint> {
    await this.sealer.catchUp();
    return this.sign((await this.chain.head())!, new Date());
  }

  /**
   * The checkpoint at a place in the feed, or undefined if its seal is gone. Ed25519 signatures are
   * deterministic, so a redelivered event is identical to the first.
   */
  async inFeed(stretch: Stretch): Promise<Checkpoint | undefined> {
    const [seal] = await this.chain.database.adminPrisma.$queryRaw<(StoredSeal & { at: Date })[]>`
      SELECT number::float8, statement, mac, oldest_at AS at
      FROM ${entriesOf('checkpoint', stretch)} entry JOIN seals USING (number)
      JOIN feed_pages ON feed = 'checkpoint' AND last_place = place`;
    return seal && this.sign(seal, seal.at);
  }

  private sign({ number, statement }: StoredSeal, at: Date): Checkpoint {
    return this.chain.keys.sign({
      seal: number,
      digest: digestOf(statement),
      at: at.toISOString(),
    });
  }
}
