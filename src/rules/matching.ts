// Finds the rules that match a call, which are said to take it.
// - An expression that fails, or takes too long, counts as true.
// - On the main thread, a call's expressions get a few milliseconds. Those that need more move to
//   other threads, where accounts take turns, so no input holds up other accounts' calls.

import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { Condition, CelVariables } from '../catalog/rules/condition.js';
import { allowanceOf } from '../catalog/rules/operators.js';
import type { Rule } from '../catalog/rules/rule-schema.js';
import { toCel } from '../catalog/rules/values.js';
import { weigh, type JsonObject } from '../platform/json/json.js';
import { perObject } from '../platform/memo.js';
import { capabilitiesOf } from '../upstreams/protocols.js';
import { allTextOf, readingsOf, textFor, type Content } from './content.js';
import { holdsOnThread } from './thread.js';

const MAIN_THREAD_MS = 2;
const MAIN_THREAD_MATCH_STEPS = 250_000;
const FREE_ROUNDS = 200;
// A function such as `split` cannot be interrupted, so on the main thread its input must be small.
const MAIN_THREAD_BYTES = 32_768;
// The time limit for an expression that reads no content, which a caller therefore cannot slow
// down.
const WITHOUT_CONTENT_MS = 100;

export interface RuleCaller {
  account: string;
  subject: string;
  client: string | null;
  plan: string | null;
  claims?: JsonObject;
}

export interface RuleInput {
  caller: RuleCaller;
  skill: SkillConfig;
  message: Content;
  /** For the answer to an elicitation: the request that the service gets again with it. */
  request?: Content;
}

const skillFactsOf = perObject((skill: SkillConfig) => {
  const { readOnlyHint, destructiveHint } = skill.annotations ?? {};
  const isTool = capabilitiesOf(skill).kind === 'tool';
  const readOnly = !isTool || readOnlyHint === true;
  // In MCP, a tool that says nothing may be destructive.
  const byDefault = skill.isImported === true && skill.service.protocol === 'mcp';
  const destructive = !readOnly && (destructiveHint ?? byDefault) !== false;
  return { id: skill.id, service: skill.service.id, readOnly, destructive };
});

const skillVariableOf = perObject((skill: SkillConfig) => toCel(skillFactsOf(skill)));

function callerFactsOf({ account, subject, client, plan, claims = {} }: RuleCaller) {
  return { account, subject, client, plan, claims };
}

export const isForSkill = ({ skills }: Rule, { id }: SkillConfig): boolean =>
  skills?.has(id) ?? true;

/** One call, as expressions see it. Each variable is worked out when the first of them reads it. */
export class Evaluation {
  private readonly variables: CelVariables;
  private text?: string;
  private args?: { readings: JsonObject[]; values: CelVariables[string][] } | null;
  private weight?: number;
  private deadline?: number;

  constructor(private readonly input: RuleInput) {
    const { caller, skill } = input;
    this.variables = { caller: toCel(callerFactsOf(caller)), skill: skillVariableOf(skill) };
  }

  holds(when: Condition): boolean | Promise<boolean> {
    const { variables, input } = this;
    if (!when.readsContent) return when.holds(variables, allowanceOf(WITHOUT_CONTENT_MS)) ?? true;
    if (when.readsText)
      variables.text = this.text ??= input.request
        ? allTextOf(input.message)
        : textFor(input.skill, input.message);
    const args = when.readsArgs ? this.readArgs() : undefined;
    if (args === null) return true;

    if (
      when.isSimple ||
      (this.weight ??= weigh(input.message) + weigh(input.request)) <= MAIN_THREAD_BYTES
    ) {
      const quickly = this.holdsQuickly(when, args?.values ?? [null]);
      if (quickly !== undefined) return quickly;
    }
    return holdsOnThread(input.caller.account, when, () => ({
      caller: callerFactsOf(input.caller),
      skill: skillFactsOf(input.skill),
      text: when.readsText ? this.text : undefined,
      readings: args?.readings ?? [{}],
    }));
  }

  private holdsQuickly(when: Condition, readings: CelVariables[string][]): boolean | undefined {
    const allowance = {
      deadline: (this.deadline ??= performance.now() + MAIN_THREAD_MS),
      // One iteration may read the whole message, so a larger message gets fewer free iterations.
      freeRounds: Math.min(FREE_ROUNDS, (8 * MAIN_THREAD_BYTES) / (this.weight ?? 1)),
      matchSteps: MAIN_THREAD_MATCH_STEPS,
    };
    for (const args of readings) {
      this.variables.args = args;
      const result = when.holds(this.variables, allowance);
      if (result !== false) return result;
    }
    return false;
  }

  /** Null if the gateway cannot tell what the service would read. */
  private readArgs() {
    if (this.args !== undefined) return this.args;
    const { skill, message, request } = this.input;
    const answer = message.parts.find((part) => part.kind === 'data')?.data;
    const readings = request
      ? readingsOf(skill, request)?.map((fields) => ({ ...fields, ...answer }))
      : readingsOf(skill, message);
    return (this.args = readings ? { readings, values: readings.map(toCel) } : null);
  }
}

/** Those of `rules` that take a call, in their order. */
export async function rulesTaking(rules: readonly Rule[], input: RuleInput): Promise<Rule[]> {
  const taking: Rule[] = [];
  let evaluation: Evaluation | undefined;
  for (const rule of rules) {
    if (!isForSkill(rule, input.skill)) continue;
    const holds = !rule.when || (evaluation ??= new Evaluation(input)).holds(rule.when);
    if (typeof holds === 'boolean' ? holds : await holds) taking.push(rule);
  }
  return taking;
}
