// An override as the editor holds it, while it is being typed.

import {
  callsPer,
  formatLimit,
  formatUse,
  isRolling,
  kindsIn,
  LIMIT_SCOPES,
  LIMIT_UNITS,
  LIMIT_WINDOWS,
  LimitError,
  ofKind,
  parseLimits,
  TOTAL,
  type Layer,
  type Limit,
  type LimitKind,
  type Limits,
} from '../contract';
import { layersOn, type Target } from './target';

/** One kind of limit. A row that is empty and not unlimited leaves the inherited limit in force. */
export interface DraftRow extends LimitKind {
  text: string;
  isUnlimited: boolean;
}

export interface Draft {
  rows: DraftRow[];
  /**
   * Whether the override includes a plain `unlimited`, which lifts every limit that no row sets.
   */
  liftsAll: boolean;
}

/**
 * What the admin has touched. The rest of a draft follows the stored override, so that saving never
 * undoes another admin's change to a different row.
 */
export type Edits = Pick<Draft, 'rows'> & Partial<Draft>;

/** Every kind of limit that the pool, or `total`, takes. */
export function kindsFor(pool: string): LimitKind[] {
  const kinds = LIMIT_SCOPES.flatMap((scope) =>
    LIMIT_UNITS.flatMap((unit) => LIMIT_WINDOWS.map((window) => ({ scope, unit, window }))),
  );
  return kinds.filter(({ unit, window }) =>
    unit === 'cost' ? window === 'day' || window === 'month' : pool !== TOTAL || !isRolling(window),
  );
}

export function kindName({ scope, unit, window }: LimitKind, unitName: string): string {
  const what = unit === 'cost' ? unitName : 'Calls';
  const name = window === 'concurrent' ? 'Concurrent calls' : `${what} per ${window}`;
  return scope === 'member' ? `${name}, per member` : name;
}

export function rowOf(kind: LimitKind, own?: Limit): DraftRow {
  const { scope, unit, window } = kind;
  const isUnlimited = own?.amount === Infinity;
  const text = own && !isUnlimited ? formatUse(own, own.amount) : '';
  return { scope, unit, window, text, isUnlimited };
}

export function withRow(edits: Edits, row: DraftRow): Edits {
  return { ...edits, rows: kindsIn([row, ...edits.rows]) };
}

/**
 * One layer's override with the edits made to it. It has a row for each limit that is inherited or
 * overridden, and at least one.
 */
export function draftOf(target: Target, layer: Layer, edits: Edits): Draft {
  const layers = layersOn(target);
  const [limits, beneath] = [layers[layer], layers.permanent].map((override) =>
    override ? parseLimits(override.limits) : [],
  ) as [Limits, Limits];
  const own = limits.filter(({ liftsAll }) => !liftsAll);
  const others = [...(target.inherited ?? []), ...beneath];
  const kinds = kindsIn([...own, ...others.filter(({ amount }) => amount !== Infinity)]);
  const first = callsPer(target.pool === TOTAL ? 'month' : 'minute', Infinity);
  const rows = (kinds.length > 0 ? kinds : [first]).map((kind) => rowOf(kind, ofKind(own, kind)));
  return {
    rows: kindsIn([...edits.rows, ...rows]),
    liftsAll: edits.liftsAll ?? own.length < limits.length,
  };
}

/** The row as a limit is written, such as `5/hour`. Undefined if the row is empty. */
function writtenRow(row: DraftRow, unitName: string): string | undefined {
  const lifted = formatLimit({ ...row, unitName, amount: Infinity });
  if (row.isUnlimited) return lifted;
  const typed = row.text.normalize('NFKC').trim();
  if (typed === '') return undefined;
  // Separators count only between groups of three, so that 1,5 is never read as 15.
  const isGrouped = /^[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?$/.test(typed);
  const figure = isGrouped ? typed.replace(/[, ]/g, '') : typed;
  return lifted.replace('unlimited', /^[\d.]+$/.test(figure) ? figure : '?');
}

/** Null if any of the limits is invalid. */
function parsed(written: string[]): Limits | null {
  try {
    return written.length > 0 ? parseLimits(written) : [];
  } catch (error) {
    if (error instanceof LimitError) return null;
    throw error;
  }
}

export function isValid(row: DraftRow, unitName: string): boolean {
  const written = writtenRow(row, unitName);
  return written === undefined || parsed([written]) !== null;
}

/**
 * Whether a plain `unlimited` already lifts this kind, as it does each window of the account's
 * calls.
 */
export function isCovered({ liftsAll }: Draft, { scope, unit, window }: LimitKind): boolean {
  return liftsAll && scope === 'account' && unit === 'calls' && window !== 'concurrent';
}

/** Null while any row is invalid. */
export function limitsOf(draft: Draft, unitName: string): Limits | null {
  const rows = draft.rows.filter((row) => !isCovered(draft, row));
  const written = rows.flatMap((row) => writtenRow(row, unitName) ?? []);
  return parsed(draft.liftsAll ? ['unlimited', ...written] : written);
}
