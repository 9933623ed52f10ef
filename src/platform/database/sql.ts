import { Prisma } from './generated/client.js';
import { fromStored, toStored } from './stored-text.js';

export type Sql = Prisma.Sql;
export const { sql, raw, join } = Prisma;

// PostgreSQL cannot read the years beyond these as JavaScript writes them.
const EARLIEST = Date.parse('0001-01-01T00:00:00.000Z');
const LATEST = Date.parse('9999-12-31T23:59:59.999Z');

export function time(milliseconds: number): Sql {
  const readable = Math.min(Math.max(milliseconds, EARLIEST), LATEST);
  return sql`${new Date(readable).toISOString()}::timestamptz`;
}

/** All of the conditions that are present. */
export function all(...conditions: (Sql | false | undefined)[]): Sql {
  const present = conditions.filter((condition) => condition !== false && condition !== undefined);
  return present.length > 0 ? join(present, ' AND ') : sql`true`;
}

/** Each column that has a value equals it. The keys must be trusted SQL; the values need not be. */
export function equal(columns: Record<string, string | undefined>): Sql {
  const conditions = Object.entries(columns).map(
    ([column, value]) => value !== undefined && sql`${raw(column)} = ${toStored(value)}`,
  );
  return all(...conditions);
}

export function storedOrNull(text: string | null | undefined): string | null {
  return text ? toStored(text) : null;
}

export function textOrNull(stored: string | null): string | null {
  return stored === null ? null : fromStored(stored);
}
