// The figures that a skill's `cost` names, as a service reports them.
// - A stream's figures are running totals, so a later one replaces an earlier one.
// - Reading them never fails a call. What cannot be read counts as not reported.

import type { Cost, Quantities } from '../contract/costs.js';
import { ExactNumber } from '../platform/json/json.js';
import type { Reply } from './transport/reply.js';

const JSON_LINES = /ndjson|jsonl|json-lines/i;
const MAY_BE_JSON = /json|^\s*text\/plain|^$/i;

/** A key may itself hold dots, as in `_meta["com.example/usage"]`. */
function figureAt(value: unknown, steps: string[]): number | undefined {
  if (steps.length === 0) {
    const figure = value instanceof ExactNumber ? Number(value.literal) : value;
    const isValid = typeof figure === 'number' && figure >= 0;
    return isValid ? Math.min(figure, Number.MAX_VALUE) : undefined;
  }
  if (typeof value !== 'object' || value === null) return undefined;
  for (let taken = 1; taken <= steps.length; taken++) {
    const key = steps.slice(0, taken).join('.');
    if (!Object.hasOwn(value, key)) continue;
    const figure = figureAt((value as Record<string, unknown>)[key], steps.slice(taken));
    if (figure !== undefined) return figure;
  }
  return undefined;
}

function parseIfJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** One place where a quantity may be. `a.b|c.d` is one quantity with two places. */
interface Place {
  quantity: string;
  steps: string[];
}

export function placesOf(cost: Cost | undefined): Place[] {
  return [...(cost?.per.keys() ?? [])].flatMap((quantity) =>
    quantity.split('|').map((path) => ({ quantity, steps: path.split('.') })),
  );
}

/** Gathers the quantities of one call. */
export class QuantityReader {
  /** Grows as the reply arrives. */
  readonly found: Record<string, number> = {};

  constructor(private readonly places: Place[]) {}

  /** A copy of what was found, if anything was. */
  get reported(): Quantities | undefined {
    return Object.keys(this.found).length > 0 ? { ...this.found } : undefined;
  }

  areAnyIn(value: unknown): boolean {
    return this.places.some(({ steps }) => figureAt(value, steps) !== undefined);
  }

  read(value: unknown): void {
    for (const { quantity, steps } of this.places) {
      const figure = figureAt(value, steps);
      if (figure !== undefined) this.found[quantity] = figure;
    }
  }

  readonly readEvent = (data: string): void => this.read(parseIfJson(data));

  /** A list or lines of JSON are a stream by other means, as Gemini and Ollama send one. */
  readBody(reply: Reply): void {
    if (!MAY_BE_JSON.test(reply.type)) return;
    const text = reply.textIfAny();
    if (JSON_LINES.test(reply.type)) {
      for (const [line] of text.matchAll(/\{[^\n]*/g)) this.readEvent(line);
      return;
    }
    const body = parseIfJson(text);
    if (Array.isArray(body)) for (const item of body) this.read(item);
    this.read(body);
  }
}
