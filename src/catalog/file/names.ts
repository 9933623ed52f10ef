import { LimitError, limitsFor, TOTAL, type Limits } from '../../contract/limits.js';
import { invalidField, ProblemError } from '../../contract/problem.js';
import type { FileSettings } from './file-schema.js';

interface Names {
  plan?: string | null;
  pool?: string;
}

export function poolsOf({ plans }: FileSettings): string[] {
  const names = new Set([...plans.values()].flatMap((plan) => [...plan.keys()]));
  return [...names].filter((name) => name !== TOTAL);
}

/** Every name that limits can be set under. */
export function poolsAndTotal(file: FileSettings): string[] {
  return [...poolsOf(file), TOTAL];
}

/** Throws unless the file has each name: a 404 for a name in the path, else a 400. */
export function requireNames(file: FileSettings, names: Names, place?: 'path'): void {
  for (const [field, known] of [
    ['plan', [...file.plans.keys()]],
    ['pool', poolsAndTotal(file)],
  ] as const) {
    const name = names[field];
    if (typeof name !== 'string' || known.includes(name)) continue;
    const message = `there is no ${field} ${JSON.stringify(name)}; expected one of ${known.join(', ')}`;
    throw place === 'path'
      ? new ProblemError(404, `${field}: ${message}`)
      : invalidField(field, message);
  }
}

/** Normalizes a request's limits for a pool. Throws a 400 if they do not suit it or the unit. */
export function requireLimits({ unit }: FileSettings, pool: string, limits: Limits): Limits {
  try {
    return limitsFor(pool, unit, limits);
  } catch (error) {
    throw error instanceof LimitError ? invalidField('limits', error.message) : error;
  }
}
