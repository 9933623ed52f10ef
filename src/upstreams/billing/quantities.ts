// Finds the figures that a skill's `cost` names in a reply. Reading them never fails a call: what
// cannot be read counts as not reported.

import { kindOfQuantity, type Cost, type QuantityKind } from '../../contract/costs.js';
import { ExactNumber } from '../../platform/json/json.js';

/** This step of a path adds up the figures in every item of a list. */
const EVERY_ITEM = '*';

/** One place where a quantity may be. `a.b|c.d` is one quantity with two places. */
export interface Place {
  quantity: string;
  kind: QuantityKind;
  steps: string[];
}

/** A figure that a reply gave, and where. */
export interface Report extends Place {
  figure: number;
}

function sumOver(items: unknown[], steps: string[]): number | undefined {
  const figures = items.flatMap((item) => figureAt(item, steps) ?? []);
  if (figures.length === 0) return undefined;
  const sum = figures.reduce((total, figure) => total + figure);
  return Math.min(sum, Number.MAX_VALUE);
}

/** A key may itself hold dots, as in `_meta["com.example/usage"]`. */
function figureAt(value: unknown, steps: string[]): number | undefined {
  if (steps.length === 0) {
    const figure = value instanceof ExactNumber ? Number(value.literal) : value;
    const isValid = typeof figure === 'number' && figure >= 0;
    return isValid ? Math.min(figure, Number.MAX_VALUE) : undefined;
  }
  if (typeof value !== 'object' || value === null) return undefined;
  if (steps[0] === EVERY_ITEM && Array.isArray(value)) return sumOver(value, steps.slice(1));
  for (let taken = 1; taken <= steps.length; taken++) {
    const key = steps.slice(0, taken).join('.');
    if (!Object.hasOwn(value, key)) continue;
    const figure = figureAt((value as Record<string, unknown>)[key], steps.slice(taken));
    if (figure !== undefined) return figure;
  }
  return undefined;
}

export function placesOf(cost: Cost | undefined): Place[] {
  return [...(cost?.per.keys() ?? [])].flatMap((quantity) => {
    const kind = kindOfQuantity(quantity);
    return quantity.split('|').map((path) => ({ quantity, kind, steps: path.split('.') }));
  });
}

export function reportsIn(value: unknown, places: Place[]): Report[] {
  const reports: Report[] = [];
  for (const place of places) {
    const figure = figureAt(value, place.steps);
    if (figure !== undefined) reports.push({ ...place, figure });
  }
  return reports;
}
