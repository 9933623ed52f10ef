// The check of a message against a skill's `inputSchema`.

import type { ErrorObject } from 'ajv';
import { LRUCache } from 'lru-cache';
import { createContext, Script } from 'node:vm';
import { ranQuickly } from '../catalog/json-schema/check-cost.js';
import { compileInputSchema, stepsOf } from '../catalog/json-schema/input-schema.js';
import { lenientSchema } from '../catalog/json-schema/lenient-schema.js';
import { distinct } from '../catalog/json-schema/portable-schema.js';
import { meantErrors } from '../catalog/json-schema/union-errors.js';
import { temporarilyUnavailable, type GatewayError } from '../platform/errors.js';
import { ExactNumber, stringifyJson, weigh, type JsonObject } from '../platform/json/json.js';
import { invalidInput, soleData } from './adapter.js';
import type { Skill } from './skill.js';

// Some input makes a `pattern`, `format` or recursive `$ref` very slow, and a check blocks the
// process.
const MAX_CHECK_MS = 250;
// A slow check puts its account in debt for ten times its duration, which caps it at 10% of the
// CPU.
const DEBT = { freeMs: 2, factor: 10, mostMs: 2000 };

const debtEnds = new LRUCache<string, number>({ max: 10_000 });
// A script's timeout is the only way to interrupt a running regular expression.
const runCheck = new Script('check()');
const sandbox = createContext({});

/** Returns a function that gives the time since now, without pauses of the whole process. */
function stopwatch(): () => number {
  const [startedAt, usage] = [performance.now(), process.cpuUsage()];
  return () => {
    const { user, system } = process.cpuUsage(usage);
    // CPU time includes other threads, so it can exceed the time on the clock.
    return Math.min(performance.now() - startedAt, (user + system) / 1000);
  };
}

/** How long the check took, unless it was cut short. */
function timeOf(check: () => void): number | undefined {
  let spentMs: number | undefined;
  // Timed from inside, because on a busy machine the timeout's own thread is slow to stop.
  sandbox.check = (): void => {
    const elapsed = stopwatch();
    check();
    spentMs = elapsed();
  };
  try {
    runCheck.runInContext(sandbox, { timeout: MAX_CHECK_MS });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
  } finally {
    sandbox.check = undefined;
  }
  return spentMs;
}

/** Runs a check that blocks the event loop, within the time that the account has left. */
function withinTime(account: string, check: () => void): void {
  const debtEnd = Math.max(performance.now(), debtEnds.get(account) ?? 0);
  if (debtEnd - performance.now() > DEBT.mostMs) {
    throw temporarilyUnavailable("this account's input has taken too long to check");
  }
  const elapsed = stopwatch();
  let spentMs = timeOf(check);
  // The timeout measures wall time, so try again if the process was paused for most of it.
  if (spentMs === undefined && elapsed() < MAX_CHECK_MS / 2) spentMs = timeOf(check);
  const owedMs = spentMs ?? MAX_CHECK_MS;
  if (owedMs > DEBT.freeMs) debtEnds.set(account, debtEnd + owedMs * DEBT.factor);
  if (spentMs === undefined) {
    throw invalidInput('data', `takes over ${MAX_CHECK_MS} ms to check against the inputSchema`);
  }
}

/** `errors` are about one value. There are several if it could have matched several branches. */
function schemaViolation(errors: ErrorObject[]): GatewayError {
  const { instancePath, params, message } = errors[0]!;
  const field = (...rest: string[]): string =>
    ['data', ...stepsOf(instancePath), ...rest].join('.');
  const { missingProperty, additionalProperty, unevaluatedProperty } = params as JsonObject;
  const extra = additionalProperty ?? unevaluatedProperty;
  if (typeof missingProperty === 'string') return invalidInput(field(missingProperty), 'required');
  if (typeof extra === 'string') return invalidInput(field(extra), 'unknown field');
  const expected = (...keywords: string[]): unknown[] => {
    const failed = errors.filter(({ keyword }) => keywords.includes(keyword));
    return distinct(
      failed.flatMap(({ keyword, schema }) => (keyword === 'const' ? [schema] : schema)),
    );
  };
  const [choices, types] = [expected('enum', 'const'), expected('type')];
  if (errors[0]!.keyword === 'type') return invalidInput(field(), `must be ${types.join(' or ')}`);
  if (choices.length === 0) return invalidInput(field(), `${message}`);
  const allowed = JSON.stringify(choices);
  return invalidInput(field(), `must be equal to one of the allowed values ${allowed}`);
}

function hasExactNumber(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return value instanceof ExactNumber || Object.values(value).some(hasExactNumber);
}

export function inputChecker(schema: JsonObject, isImported = false): Skill['checkInput'] {
  const validate = compileInputSchema(isImported ? lenientSchema(schema, 'checking') : schema);
  return (parts, account) => {
    const data = soleData(parts);
    if (!data) {
      throw invalidInput('message.parts', "expected a data part that fits the skill's inputSchema");
    }
    // The validator knows only doubles.
    const rounded: unknown = hasExactNumber(data) ? JSON.parse(stringifyJson(data)) : data;
    const check = (): void => void validate.call(data, rounded);
    if (!ranQuickly(check, weigh(data))) withinTime(account, check);
    let { errors } = validate;
    if (!errors) return;
    // The errors hold the caller's data, which the shared validator must not keep.
    validate.errors = null;
    const all = errors;
    if (all.length > 1) {
      withinTime(account, () => (errors = meantErrors(validate.schema as JsonObject, all)));
    }
    throw schemaViolation(errors);
  };
}
