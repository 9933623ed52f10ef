// The worker thread that evaluates slow expressions for thread.ts.

import { LRUCache } from 'lru-cache';
import { createContext, Script } from 'node:vm';
import { parentPort } from 'node:worker_threads';
import { Condition } from '../catalog/rules/condition.js';
import { allowanceOf, forgetPatterns } from '../catalog/rules/operators.js';
import { toCel } from '../catalog/rules/values.js';
import { MAX_JSON_DEPTH, parseJson } from '../platform/json/json.js';
import type { ThreadReply, Facts, ThreadRequest } from './thread.js';

const conditions = new LRUCache<string, Condition>({
  max: 500,
  memoMethod: (source) => new Condition(source),
});
// A script's timeout interrupts anything, even the middle of one function.
const runEvaluation = new Script('evaluate()');
const sandbox = createContext({});

function holds([source, json, limitMs]: ThreadRequest): boolean | undefined {
  const when = conditions.memo(source);
  const { caller, skill, text = '', readings } = parseJson(json, 2 * MAX_JSON_DEPTH) as Facts;
  const variables = { caller: toCel(caller), skill: toCel(skill), text };
  sandbox.evaluate = () =>
    readings.some((args) => when.holds({ ...variables, args: toCel(args) }, allowanceOf(Infinity)));
  try {
    return runEvaluation.runInContext(sandbox, { timeout: limitMs }) as boolean;
  } catch {
    // The interruption may have left a pattern's cached states half written.
    conditions.clear();
    forgetPatterns();
    return undefined;
  } finally {
    sandbox.evaluate = undefined;
  }
}

parentPort!.on('message', (question: ThreadRequest) => {
  const startedAt = performance.now();
  const answer: ThreadReply = {
    holds: holds(question),
    spentMs: Math.round(performance.now() - startedAt),
  };
  parentPort!.postMessage(answer);
});
