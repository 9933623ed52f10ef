// The life of a call: admit (here), then forward and settle (runner.ts).
// - A call is in the ledger before its skill is contacted.
// - An admitted call is always settled, whatever becomes of its caller's socket.
// - A task is stored before it is returned.
// - A retry spends nothing and runs nothing twice.
// - An answer to a task's question is a call like any other, and of two at once only one runs.

import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { Limit } from '../contract/limits.js';
import { coversSkill } from '../identity/identity.js';
import { CallerUsage } from '../metering/limits/caller-usage.js';
import { appliesTo } from '../metering/limits/gauges.js';
import type { Attempt, Decision } from '../metering/ledger/records.js';
import { LedgerStore } from '../metering/ledger/ledger-store.js';
import { LostAnswerError } from '../metering/ledger/batch-queue.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { rateHeaders } from '../metering/limits/limit-use.js';
import { GatewayError } from '../platform/errors.js';
import { REPLICA_ID } from '../platform/replica-id.js';
import { Tracer } from '../platform/telemetry/tracer.js';
import { newTaskId } from '../tasks/task-id.js';
import { TaskStore } from '../tasks/task-store.js';
import { serializeTurns, type Task } from '../tasks/task.js';
import type { Skill } from '../upstreams/skill.js';
import { Upstreams } from '../upstreams/upstreams.js';
import { checkAddress, hasTaken, notWaiting, overtaken, prepareTurn } from './turns.js';
import { CallReport } from './call-report.js';
import type { Call, Caller, RunCommand, Target } from './call.js';
import { CallerTasks } from './caller-tasks.js';
import { DEADLINE_MARGIN_MS } from './deadlines.js';
import { Follower } from './follower.js';
import { LiveTask } from './live-task.js';
import { LostAdmissions } from './lost-admissions.js';
import { notCovered, planRequired, rateLimited, unaffordable } from './refusals.js';
import { answerKey, retryKey } from './retry-key.js';
import { Runner } from './runner.js';
import { UnreachedCalls } from './unreached-calls.js';

export interface Started {
  live: LiveTask;
  isRetry: boolean;
  rateHeaders: Record<string, string>;
}

function attemptFor(
  { identity, entitlement }: Caller,
  { skill: { config }, task }: Target,
  command: RunCommand,
): Attempt {
  const { cost } = config;
  const applies = (limit: Limit): boolean => appliesTo(cost?.max, limit);
  const ofPool = coversSkill(identity, config.id) ? entitlement.limitsOf(config.pool) : null;
  const limits = ofPool?.filter(applies) ?? null;
  const keyOf = (): string =>
    task ? answerKey(identity, task.id, command.message) : retryKey(identity, config.id, command);
  return {
    id: newTaskId(command.tag),
    taskId: task?.id,
    follows: undefined,
    account: identity.account,
    subject: identity.subject,
    client: identity.client,
    credential: identity.credential,
    skill: config.id,
    pool: config.pool,
    plan: entitlement.plan,
    tokenPlan: identity.claimedPlan,
    protocol: command.protocol,
    limits,
    totalLimits: entitlement.totalLimits.filter(applies),
    renewsOn: entitlement.renewsOn,
    hold: limits ? cost?.max : undefined,
    replica: REPLICA_ID,
    lifetimeMs: config.timeout + DEADLINE_MARGIN_MS,
    retryKey: limits && command.isRepeatable ? keyOf() : null,
    content: undefined,
  };
}

/** A key that lacks the skill goes on to its 403, and learns nothing of the schema. */
function checkInput({ identity }: Caller, skill: Skill, { parts }: RunCommand['message']): void {
  if (coversSkill(identity, skill.config.id)) skill.checkInput(parts, identity.account);
}

/** Admits a call and sets it running, for every protocol. */
@Injectable()
export class Calls {
  constructor(
    private readonly upstreams: Upstreams,
    private readonly ledger: Ledger,
    private readonly ledgerStore: LedgerStore,
    private readonly usage: CallerUsage,
    private readonly runner: Runner,
    private readonly follower: Follower,
    private readonly tasks: TaskStore,
    private readonly callerTasks: CallerTasks,
    private readonly lostAdmissions: LostAdmissions,
    private readonly unreached: UnreachedCalls,
    private readonly report: CallReport,
    private readonly tracer: Tracer,
  ) {}

  /** Where a first message goes. Throws if there is no such skill, or it would refuse the input. */
  targetOf(caller: Caller, { skillId, message }: RunCommand): Target {
    const skill = this.skillNamed(caller, skillId);
    checkInput(caller, skill, message);
    return { skill };
  }

  /** The same for a message with a taskId. The base dialect ignores one that names no waiting task. */
  async targetOfAnswer(caller: Caller, command: RunCommand, taskId: string): Promise<Target> {
    const task = await this.tasks.findConversation(caller, taskId);
    if (task && (task.state === 'input-required' || hasTaken(caller, task, command))) {
      checkAddress(task, command);
      const skill = this.skillNamed(caller, task.skillId);
      // The schema is for data, and a question may be answered in words.
      const { message } = command;
      if (message.parts.some(({ kind }) => kind === 'data')) checkInput(caller, skill, message);
      return { skill, task };
    }
    if (task?.state === 'working') throw notWaiting(task);
    if (command.protocol !== 'a2a-0.3') {
      throw notWaiting(task ?? (await this.callerTasks.get(caller, taskId)));
    }
    caller.memory.dropContent();
    return this.targetOf(caller, command);
  }

  private skillNamed({ snapshot }: Caller, skillId = snapshot.defaultSkill): Skill {
    if (skillId === undefined) {
      const detail = 'message.metadata.skillId is required, as there is no default skill';
      throw new GatewayError('invalidParams', detail);
    }
    const skills = this.upstreams.skillsOf(snapshot);
    // Names in the configuration are trimmed and normalised too.
    const skill = skills.get(skillId) ?? skills.get(skillId.trim().normalize());
    if (!skill) throw new GatewayError('skillNotFound', JSON.stringify(skillId.slice(0, 128)));
    return skill;
  }

  /** Resolves once the call is in the ledger, and throws if it was refused. */
  async start(caller: Caller, target: Target, command: RunCommand): Promise<Started> {
    const { skill, task } = target;
    const { id: skillId, pool, background } = skill.config;
    const contextId = task?.contextId ?? command.contextId ?? randomUUID();
    const attempt = attemptFor(caller, target, command);
    const tooCostly = unaffordable(attempt);
    if (tooCostly) attempt.limits = null;
    this.unreached.check(attempt);

    // An A2A stream shows a task from its first progress on, and may join long work at any time.
    const isA2a = command.protocol !== 'mcp';
    const wantsProgress = command.wantsProgress === true || (background && isA2a);
    const isStored = background || task !== undefined || (wantsProgress && isA2a);
    let turns = task?.turns ?? [{ message: command.message, artifacts: [] }];
    const isTaken = task !== undefined && hasTaken(caller, task, command);
    if (task && !isTaken) {
      turns = await prepareTurn(caller, task, command, attempt);
    } else if (isStored && !task) {
      attempt.content = { contextId, body: serializeTurns(turns) };
    }

    // The message stays in memory from here on, even if the caller hangs up.
    caller.memory.retain();
    try {
      const trace = this.tracer.startCall(skillId, task?.id ?? attempt.id, caller.traceparent);
      const call: Call = { caller, attempt, trace, wantsProgress, isStored };
      const decision = await this.admit(call);
      const { id, taskId, at, uses } = decision;
      if (decision.verdict === 'plan_required' || decision.verdict === 'rate_limited') {
        this.report.refused(call, decision.verdict);
        if (attempt.limits) throw await rateLimited(this.usage, caller.entitlement, attempt, uses);
        if (!coversSkill(caller.identity, skillId)) throw notCovered(skillId);
        throw tooCostly ?? planRequired(caller.entitlement, pool);
      }

      const startAgain = async () => {
        const again = task ? await this.targetOfAnswer(caller, command, task.id) : target;
        return this.start(caller, again, command);
      };
      const headers = rateHeaders(uses, caller.entitlement.terms.planUntil);
      if (decision.verdict === 'overtaken') {
        trace.end({ outcome: isTaken ? 'retry' : 'error' });
        if (!isTaken) throw overtaken();
        // This is a retry of an early turn, whose retry key has expired.
        const live = await this.callerTasks.subscribe(caller, taskId);
        // Since the task was read, the turn that this repeats may have ended without being sent.
        if (!hasTaken(caller, live.working, command)) return await startAgain();
        return { live, isRetry: true, rateHeaders: headers };
      }

      const working: Task = {
        id: taskId,
        contextId,
        skillId,
        state: 'working',
        reason: undefined,
        createdAt: task?.createdAt ?? at,
        updatedAt: at,
        call: { id, at },
        cost: task?.cost,
        turns,
      };
      if (decision.verdict === 'admitted') {
        const live = new LiveTask(working, background, caller.memory);
        void this.runner.run(call, skill, live);
        return { live, isRetry: false, rateHeaders: headers };
      }

      trace.end({ outcome: 'retry' });
      if (this.lostAdmissions.has(id)) {
        await this.lostAdmissions.settle({ id, at, account: attempt.account });
        return await startAgain();
      }
      const live = await this.join(call, working, background, startAgain);
      return { live, isRetry: true, rateHeaders: headers };
    } finally {
      caller.memory.release();
    }
  }

  private async admit({ attempt, trace }: Call): Promise<Decision> {
    try {
      return await this.ledger.admit(attempt);
    } catch (error) {
      if (error instanceof LostAnswerError) this.lostAdmissions.add(attempt);
      trace.end({ outcome: 'error' });
      throw error;
    } finally {
      attempt.content = undefined;
    }
  }

  /** Joins a retry to the task of the call that it repeats, wherever that runs or ran. */
  private async join(
    { caller, attempt }: Call,
    draft: Task,
    isLongWork: boolean,
    startAgain: () => Promise<Started>,
  ): Promise<LiveTask> {
    const local = this.runner.liveTask(draft.call.id)?.shareWith(caller.memory);
    if (local) return local;
    const stored = (await this.tasks.findStored(caller, draft.id))?.task;
    if (stored && stored.state !== 'working') return LiveTask.ofFinished(stored, caller.memory);
    const laterTurn = stored && this.runner.liveTask(stored.call.id)?.shareWith(caller.memory);
    if (laterTurn) return laterTurn;

    const ifNoTask = async (): Promise<Task> => {
      await this.ledgerStore.forgetRetry(attempt, draft.call.id);
      return (await startAgain()).live.finished();
    };
    return this.follower.follow(caller, stored ?? draft, isLongWork && !!stored, ifNoTask);
  }
}
