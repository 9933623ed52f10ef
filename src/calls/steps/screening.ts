// The step between checks and admission: which rules take a call, and what they make of it.
// A rule's refusal is decided in the ledger's commit, which first recognises a retry.

import type { Rule } from '../../catalog/rules/rule-schema.js';
import { masksOf, type Masks } from '../../rules/masks/masks.js';
import { maskMessage } from '../../rules/masks/parts.js';
import { rulesTaking } from '../../rules/matching.js';
import type { Message } from '../../wire/parts.js';
import { ruleCallerOf, type Caller, type RunCommand, type Target } from '../call.js';
import { isElicitation } from '../elicitation/rounds.js';
import { approvalKey } from '../retry-key.js';

export interface Screening {
  /** The message as the service and the database get it. */
  message: Message;
  /** The rule that denies the call, or else the first that holds it for approval. */
  rule?: Rule;
  /** Set if that rule holds it for approval. */
  approvalKey?: string;
  replyMasks?: Masks;
  /** The names of the rules that have masked something in the call so far. */
  maskedBy?: () => string[];
}

export function masksFor(rules: Rule[], way: Rule['in']): Masks | undefined {
  const entries: string[] = [];
  for (const rule of rules) {
    if (rule.mask && (rule.in ?? way) === way) entries.push(...rule.mask);
  }
  return masksOf(entries);
}

export function withRequestMasks({ identity }: Caller, rules: Rule[], message: Message) {
  const masks = masksFor(rules, 'request');
  return masks ? maskMessage(masks, message, identity.account) : message;
}

/**
 * An elicitation's rounds are one call, whose request has been approved already if it had to be. So
 * an answer is held only by a rule that reads something that the answer brings.
 */
function readsAnswer({ when }: Rule, { parts }: Message): boolean {
  const form = parts.find((part) => part.kind === 'data')?.data;
  if (!when || !form) return false;
  return when.readsText || Object.keys(form).some((field) => when.reads('args', field));
}

export async function screen(
  caller: Caller,
  target: Target,
  command: RunCommand,
): Promise<Screening> {
  const { skill, task } = target;
  const { message } = command;
  const request = isElicitation(task) ? task?.turns[0]?.message : undefined;
  const input = { caller: ruleCallerOf(caller), skill: skill.config, message, request };
  const taking = await rulesTaking(caller.snapshot.rules, input);
  const denying = taking.find(({ then }) => then === 'deny');
  // An answer still has to be masked, to be compared with the turns that its task has stored.
  if (denying && !task) return { message, rule: denying };

  const holds = (rule: Rule) => rule.then === 'approve' && (!request || readsAnswer(rule, message));
  const rule = denying ?? taking.find(holds);
  const [requestMasks, replyMasks] = [masksFor(taking, 'request'), masksFor(taking, 'reply')];
  const hasMasked = ({ mask = [], in: way }: Rule): boolean =>
    mask.some(
      (entry) =>
        (way !== 'reply' && requestMasks?.matched.has(entry)) ||
        (way !== 'request' && replyMasks?.matched.has(entry)),
    );
  return {
    message: requestMasks
      ? await maskMessage(requestMasks, message, caller.identity.account)
      : message,
    rule,
    approvalKey: rule?.then === 'approve' ? approvalKey(caller, target, command) : undefined,
    replyMasks,
    maskedBy: () => taking.filter(hasMasked).map(({ name }) => name),
  };
}
