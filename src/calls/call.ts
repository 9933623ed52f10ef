import type { SkillConfig } from '../catalog/file/skill-schema.js';
import type { Snapshot } from '../catalog/snapshot.js';
import type { Protocol } from '../contract/outcomes.js';
import { coversSkill, type Identity } from '../identity/identity.js';
import type { Entitlement } from '../metering/policy/entitlements.js';
import type { Attempt } from '../metering/ledger/records.js';
import { perObject } from '../platform/memo.js';
import type { RequestMemory } from '../platform/memory/request-memory.js';
import type { CallTrace } from '../platform/telemetry/tracer.js';
import { hiddenSkills } from '../rules/hiding.js';
import type { Masks } from '../rules/masks/masks.js';
import type { RuleCaller } from '../rules/matching.js';
import type { Task } from '../tasks/task.js';
import { capabilitiesOf, type Capabilities } from '../upstreams/protocols.js';
import type { Elicitation, OnBehalf, Skill } from '../upstreams/skill.js';
import type { Message, Part } from '../wire/parts.js';
import type { LiveTask } from './live-task.js';

/** Who is asking, and in which request. */
export interface Caller extends Pick<OnBehalf, 'signer' | 'subjectToken'> {
  identity: Identity;
  entitlement: Entitlement;
  /** The configuration as it was when the request came. */
  snapshot: Snapshot;
  memory: RequestMemory;
  requestId: string;
  /** On the clock of performance.now(). */
  receivedAt: number;
  traceparent: string | undefined;
  /** The elicitation modes that the caller supports, and whether it is asked during its request. */
  elicitation?: Pick<Elicitation, 'modes' | 'isAskedInCall'>;
}

/** What a service may be told of a caller, for one task. */
export function onBehalfOf(caller: Caller, taskId: string): OnBehalf {
  const { identity, entitlement, subjectToken, signer } = caller;
  const { account: id, subject, client } = identity.real ?? identity;
  const account = { id, plan: entitlement.plan };
  return {
    taskId,
    account,
    subject,
    client,
    claims: identity.claims,
    issuer: identity.issuer,
    subjectToken,
    signer,
  };
}

export type Viewer = Pick<Caller, 'identity' | 'entitlement' | 'snapshot'>;

export function ruleCallerOf({ identity, entitlement }: Viewer): RuleCaller {
  const { account, subject, client } = identity.real ?? identity;
  return { account, subject, client, plan: entitlement.plan, claims: identity.claims };
}

/** The skills that rules deny to this caller, whatever it sends. */
export const hiddenFrom = perObject((viewer: Viewer) =>
  hiddenSkills(viewer.snapshot, ruleCallerOf(viewer)),
);

/** Whether a caller may be shown a skill: its plan, its credential and the rules must allow it. */
export function maySee(viewer: Viewer, { id, pool }: SkillConfig): boolean {
  const { identity, entitlement, snapshot } = viewer;
  if (!coversSkill(identity, id) || entitlement.limitsOf(pool) === null) return false;
  return snapshot.rules.length === 0 || !hiddenFrom(viewer).ids.has(id);
}

export function visibleSkills(caller: Caller, kind: Capabilities['kind']): SkillConfig[] {
  const skills = [...caller.snapshot.skills.values()];
  return skills.filter((skill) => capabilitiesOf(skill).kind === kind && maySee(caller, skill));
}

/** False if the retention of the caller's account, or of the skill, is `none`. */
export function keepsContent({ entitlement, snapshot }: Viewer, skillId: string): boolean {
  return entitlement.keepsContent && snapshot.skills.get(skillId)?.retention !== 0;
}

/** A request to run a skill, independent of the protocol that it came in. */
export interface RunCommand {
  protocol: Protocol;
  /** Absent for the default skill. */
  skillId?: string;
  contextId?: string;
  /** Whether it may name a skill that only MCP offers, such as a service's prompts. */
  reachesMcpOnly?: boolean;
  /** The task that the message claims to continue. */
  taskId?: string;
  /** Whether a `taskId` that names no waiting task is ignored, so that a new task begins. */
  ignoresStaleTaskId?: boolean;
  message: Message;
  /** Absent if the caller chose the message's id, which is then its idempotency key. */
  delivery?: UnkeyedRequest;
  /** For an MCP caller's answer: its question, and the request that it repeats, if it does. */
  answers?: { questionId: string; request?: Part[] };
  /** Whether the caller will read the skill's progress. */
  wantsProgress?: boolean;
  /** Whether the caller can be shown a working task and its pieces, and not only progress. */
  showsWorkingTask: boolean;
}

/** For a request with no idempotency key, which is a retry only if a reply went undelivered. */
export interface UnkeyedRequest {
  /** Names the request, so that a cancel which reaches another replica can find its call. */
  tag: string;
  /** The same for identical requests. Null if the reply may go stale, and so is never kept. */
  retryKey: string | null;
  /** For an answer, whose `retryKey` all answers share: the key of these very words. */
  aliasKey?: string;
}

/** The skill, and perhaps the task, that a message is for. */
export interface Target {
  skill: Skill;
  /** The task whose question the message answers, as it was when it was read. */
  task?: Task;
}

export interface Started {
  live: LiveTask;
  isRetry: boolean;
  rateHeaders: Record<string, string>;
}

/** An attempt to run a skill, with what is needed to report on it. */
export interface Call {
  caller: Caller;
  attempt: Attempt;
  trace: CallTrace;
  wantsProgress: boolean;
  /** Whether the pieces of a streamed answer are reported as progress too. */
  reportsPieces: boolean;
  /** Whether its task is stored while it is working. */
  isStored: boolean;
  /** Whether its content may be stored, which the retention `none` forbids. */
  keepsContent: boolean;
  /** Whether the caller named no context, so that no earlier task can be in this one's. */
  beginsContext: boolean;
  /** The masks for whatever its service sends back. */
  replyMasks?: Masks;
  /** The names of the rules that have masked something in it so far. */
  maskedBy?: () => string[];
}
