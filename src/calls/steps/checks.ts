// The checks that a call passes before the ledger counts it. To add one, write a function that gives
// a verdict, and put it in CHECKS. The first verdict stands.

import { coversSkill } from '../../identity/identity.js';
import { GatewayError } from '../../platform/errors.js';
import { hiddenFrom, type Caller, type RunCommand, type Target } from '../call.js';
import { notCovered, planRequired, unaffordable } from '../refusals.js';
import { answerProblem, holdFor, isElicitation } from '../elicitation/rounds.js';
import { hasAnswer } from './turns.js';

/** Why a call may not run. A check that passes gives none. */
export interface Verdict {
  /**
   * - `forbidden` is recorded in the ledger, and stops a retry too.
   * - `refused` is recorded, but a retry of an earlier call gets its task.
   * - `invalid` is not recorded, and a retry gets its task.
   */
  type: 'forbidden' | 'refused' | 'invalid';
  error: GatewayError;
  /** The price that was too high, which the ledger records so that a replay can judge it. */
  hold?: number;
}

type Check = (caller: Caller, target: Target, command: RunCommand) => Verdict | undefined;

/** A message with no skill id may be the retry of a call to an earlier, permitted default skill. */
function forbid({ entitlement }: Caller, { skillId }: RunCommand, error: GatewayError): Verdict {
  const isForDefault = skillId === undefined && entitlement.hasAnyPool();
  return { type: isForDefault ? 'refused' : 'forbidden', error };
}

const authorizeKey: Check = (caller, { skill: { config } }, command) => {
  if (coversSkill(caller.identity, config.id)) return undefined;
  return forbid(caller, command, notCovered(caller, config.id));
};

const inspectInput: Check = (caller, { skill, task }, command) => {
  const { parts } = command.message;
  if (task && (command.answers || isElicitation(task))) {
    // A repeated answer is joined to its turn, whatever the task asks by now.
    const error = hasAnswer(caller, task, command)
      ? undefined
      : answerProblem(caller, task, command);
    return error && { type: 'invalid', error };
  }
  // The schema is for data, and a question may be answered in words.
  if (task && !parts.some(({ kind }) => kind === 'data')) return undefined;
  try {
    skill.checkInput(parts, caller.identity.account);
    return undefined;
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    // The error would reveal a hidden skill's schema. The rule that hides it denies the call next.
    return hiddenFrom(caller).ids.has(skill.config.id) ? undefined : { type: 'invalid', error };
  }
};

const authorizePlan: Check = (caller, { skill: { config } }, command) => {
  if (caller.entitlement.limitsOf(config.pool)) return undefined;
  return forbid(caller, command, planRequired(caller, config.pool));
};

const checkPrice: Check = (caller, target) => {
  const hold = holdFor(target);
  const error =
    hold === undefined ? undefined : unaffordable(caller, target.skill.config.pool, hold);
  return error && { type: 'refused', error, hold };
};

// The key comes before the input, so that a key which lacks the skill learns nothing of its schema.
const CHECKS = [authorizeKey, inspectInput, authorizePlan, checkPrice];

export function check(caller: Caller, target: Target, command: RunCommand): Verdict | undefined {
  for (const each of CHECKS) {
    const verdict = each(caller, target, command);
    if (verdict) return verdict;
  }
  return undefined;
}
