// The step between checks and admission: it finds the rules that match a call, and applies masks.
// A rule's refusal is decided in the ledger's commit, which first recognises a retry.

import type { Rule } from '../../catalog/rules/rule-schema.js';
import { GatewayError } from '../../platform/errors.js';
import { masksOf, type Masks } from '../../rules/masks/masks.js';
import { holdsMask, maskMessage } from '../../rules/masks/parts.js';
import { rulesTaking, type RuleInput } from '../../rules/matching.js';
import type { Task } from '../../tasks/task.js';
import { fieldsOf } from '../../upstreams/adapter.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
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

/** Nothing records which mask rules matched the earlier call, so a retry gets all of the skill's. */
export function maskRetry({ identity, snapshot }: Caller, skillId: string, message: Message) {
  const rules = snapshot.rules.filter(({ skills }) => skills?.has(skillId) ?? true);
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

/** A masked URI or prompt's name would name something else, so such a request cannot be sent. */
function checkAddress({ skill, task }: Target, sent: Message, masked: Message): void {
  const { kind } = capabilitiesOf(skill.config);
  if (task || kind === 'tool') return;
  const addressOf = ({ parts }: Message): string => {
    const params = fieldsOf(parts);
    return JSON.stringify([params.uri, params.name, Object.keys(params)]);
  };
  if (addressOf(sent) === addressOf(masked)) return;
  const what = kind === 'resources' ? "resource's URI" : "prompt's name";
  const problem = `a rule masks this ${what}, so the service cannot be asked for it`;
  throw new GatewayError('invalidParams', problem);
}

/**
 * A later turn's reply may answer an earlier message, so a mask that matched one of those still
 * applies. A condition cannot be judged on a message that was stored masked, and counts as true.
 */
async function earlierMaskRules(rules: Rule[], { caller, skill }: RuleInput, earlier: Message[]) {
  let unmatched = rules.filter(({ mask, when }) => mask && when?.readsContent);
  const matched: Rule[] = [];
  for (const message of earlier) {
    if (unmatched.length === 0) break;
    const judged = holdsMask(message.parts)
      ? unmatched.map((rule) => ({ ...rule, when: undefined }))
      : unmatched;
    matched.push(...(await rulesTaking(judged, { caller, skill, message })));
    unmatched = unmatched.filter(({ name }) => !matched.some((rule) => rule.name === name));
  }
  return matched;
}

/** The messages that came before this one. A repeated answer is among its task's turns already. */
function messagesBefore({ turns }: Task, { messageId }: Message): Message[] {
  const messages = turns.map(({ message }) => message);
  const own = messages.findIndex((sent, at) => at > 0 && sent.messageId === messageId);
  return own === -1 ? messages : messages.slice(0, own);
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
  const { rules } = caller.snapshot;
  let taking = await rulesTaking(rules, input);
  if (task) {
    const others = rules.filter((rule) => !taking.includes(rule));
    const earlier = request ? [request] : messagesBefore(task, message);
    taking = [...taking, ...(await earlierMaskRules(others, input, earlier))];
  }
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
  const masked = requestMasks
    ? await maskMessage(requestMasks, message, caller.identity.account)
    : message;
  if (masked !== message) checkAddress(target, message, masked);
  return {
    message: masked,
    rule,
    approvalKey: rule?.then === 'approve' ? approvalKey(caller, target, command) : undefined,
    replyMasks,
    maskedBy: () => taking.filter(hasMasked).map(({ name }) => name),
  };
}
