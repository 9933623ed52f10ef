// The steps of a call: resolve, check, screen and admit (in steps/), run (runner.ts), and settle.
// - A call is in the ledger before its skill is contacted.
// - An admitted call is always settled, whatever becomes of its caller's socket.
// - A task is stored before it is returned.
// - A retry spends nothing and runs nothing twice, even after a reload has changed its skill.
// - Retries, rules and approvals use the message as it was sent. Other steps use it masked.
// - An answer to a task's question is a call like any other. If two arrive at once, only one runs.
//   The exception is the answer to an MCP server's elicitation: see elicitation/.

import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { Decision, Repeated, RetryKeys } from '../metering/ledger/records.js';
import { rateHeaders } from '../metering/limits/limit-use.js';
import type { GatewayError } from '../platform/errors.js';
import { Tracer } from '../platform/telemetry/tracer.js';
import { NO_CONTENT } from '../tasks/no-content.js';
import { questionOf, serializeTurns, type Task } from '../tasks/task.js';
import {
  keepsContent,
  type Call,
  type Caller,
  type RunCommand,
  type Started,
  type Target,
} from './call.js';
import { CallerTasks } from './caller-tasks.js';
import { HeldCalls } from './elicitation/held-calls.js';
import { LiveTask } from './live-task.js';
import { retryKeysOf } from './retry-key.js';
import { Runner } from './runner.js';
import { Admission, attemptFor, type Assessment } from './steps/admission.js';
import { check } from './steps/checks.js';
import { Resolver, type Resolved } from './steps/resolver.js';
import { Retries } from './steps/retries.js';
import { maskRetry, screen, type Screening } from './steps/screening.js';
import { hasAnswer, overtaken, prepareTurn } from './steps/turns.js';
import { UnreachedCalls } from './unreached-calls.js';

/** What is known of a task before the ledger has a call for it. */
type Draft = Pick<Task, 'contextId' | 'turns'> & { earlier?: Task };

const maskedCommand = (command: RunCommand, screening?: Screening): RunCommand =>
  screening ? { ...command, message: screening.message } : command;

function draftOf({ contextId, message }: RunCommand, earlier?: Task): Draft {
  return {
    contextId: earlier?.contextId ?? contextId ?? randomUUID(),
    turns: earlier?.turns ?? [{ message, artifacts: [] }],
    earlier,
  };
}

function workingTask(
  { contextId, turns, earlier }: Draft,
  skillId: string,
  { id, taskId, at }: Pick<Decision, 'id' | 'taskId' | 'at'>,
): Task {
  return {
    id: taskId,
    contextId,
    skillId,
    state: 'working',
    reason: undefined,
    createdAt: earlier?.createdAt ?? at,
    updatedAt: at,
    call: { id, at },
    cost: earlier?.cost,
    turns,
  };
}

/** Takes a call through its steps, for every protocol. */
@Injectable()
export class Calls {
  constructor(
    private readonly resolver: Resolver,
    private readonly unreached: UnreachedCalls,
    private readonly admission: Admission,
    private readonly retries: Retries,
    private readonly runner: Runner,
    private readonly callerTasks: CallerTasks,
    private readonly heldCalls: HeldCalls,
    private readonly tracer: Tracer,
  ) {}

  /** Resolves once the call is in the ledger, and throws if it was refused. */
  async start(caller: Caller, command: RunCommand): Promise<Started> {
    const target: Resolved =
      command.taskId === undefined
        ? this.resolver.skillNamed(caller, command)
        : await this.resolver.taskNamed(caller, command, command.taskId);
    const repeat = target.blankTask && (await this.joinIfRetry(caller, command, target.blankTask));
    if (repeat) return repeat;
    if ('error' in target) return this.joinOrThrow(caller, command, target.error, target.task);

    const verdict = check(caller, target, command);
    if (verdict?.type === 'invalid')
      return this.joinOrThrow(caller, command, verdict.error, target.task);

    // From here on the message is needed, and so stays counted, even if the caller hangs up.
    return await caller.memory.keepAlive(async () => {
      const isScreened = !verdict && caller.snapshot.rules.length > 0;
      const screening = isScreened ? await screen(caller, target, command) : undefined;
      const { task } = target;
      const isHeld = task && !verdict && questionOf(task)?.isHeld;
      const answered = isHeld && (await this.answerHeld(caller, command, task, screening));
      return answered || this.admitAndRun(caller, command, target, { verdict, screening });
    });
  }

  /** For a request that cannot start a call: joins the earlier call that it repeats, if any. */
  async joinIfRetry(
    caller: Caller,
    command: RunCommand,
    task?: Task,
  ): Promise<Started | undefined> {
    if (!caller.entitlement.hasAnyPool()) return undefined;
    const keys = retryKeysOf(caller, command, task);
    const { skills, defaultSkill } = caller.snapshot;
    const skillId =
      task?.skillId ?? command.skillId ?? (command.delivery ? undefined : defaultSkill);
    const skill = skillId === undefined ? undefined : skills.get(skillId);
    const repeated = await this.retries.find(caller, keys, skill?.retention);
    if (!repeated) return undefined;
    const live = await this.join(caller, command, keys, repeated, task);
    return live && { live, isRetry: true, rateHeaders: {} };
  }

  /**
   * The answer goes to a call that is running already, so the ledger has nothing to admit.
   * Undefined if a rule refuses the answer, which the ledger does record.
   */
  private async answerHeld(caller: Caller, command: RunCommand, task: Task, screening?: Screening) {
    const masked = maskedCommand(command, screening);
    const isRetry = hasAnswer(caller, task, masked);
    if (!isRetry && !(await this.heldCalls.answer(caller, task, masked, screening)))
      return undefined;
    return { live: await this.callerTasks.subscribe(caller, task.id), isRetry, rateHeaders: {} };
  }

  private async joinOrThrow(
    caller: Caller,
    command: RunCommand,
    error: GatewayError,
    task?: Task,
  ): Promise<Started> {
    const started = await this.joinIfRetry(caller, command, task);
    if (started) return started;
    throw error;
  }

  private async admitAndRun(
    caller: Caller,
    command: RunCommand,
    target: Target,
    findings: Assessment,
  ): Promise<Started> {
    const { skill, task } = target;
    const { id: skillId, background } = skill.config;
    const attempt = attemptFor(caller, target, command, findings);
    const masked = maskedCommand(command, findings.screening);
    // Throws if too many of this account's recent calls have failed to reach the skill.
    this.unreached.check(attempt);

    // A working task is stored whenever its caller may learn its id before the call ends.
    const { showsWorkingTask } = command;
    const wantsProgress = command.wantsProgress === true || (background && showsWorkingTask);
    const isStored = background || task !== undefined || (wantsProgress && showsWorkingTask);
    const isKept = keepsContent(caller, skillId) && !task?.isAwaited;
    const draft = draftOf(masked, task);
    // A task that is stored without content reports its own id as its context id. A new context
    // therefore gets that id from the start, so that the caller never sees it change.
    if (!isKept && !task) draft.contextId = command.contextId ?? attempt.id;
    const isRepeatedAnswer = task !== undefined && hasAnswer(caller, task, masked);
    if (isRepeatedAnswer) {
      // It is a retry, even if its retry key has expired.
      attempt.rule = undefined;
    } else if (task && !questionOf(task)?.isHeld) {
      draft.turns = await prepareTurn(caller, task, masked, attempt);
    } else if (isStored && !task) {
      attempt.content = { contextId: draft.contextId, body: serializeTurns(draft.turns) };
    }
    if (!isKept) attempt.content &&= NO_CONTENT;

    const trace = this.tracer.startCall(skillId, task?.id ?? attempt.id, caller.traceparent);
    const call: Call = {
      caller,
      attempt,
      trace,
      wantsProgress,
      reportsPieces: !showsWorkingTask,
      isStored,
      keepsContent: isKept,
      beginsContext: command.contextId === undefined,
      replyMasks: findings.screening?.replyMasks,
      maskedBy: findings.screening?.maskedBy,
    };
    const decision = await this.admission.admit(call, findings);
    const headers = rateHeaders(decision.uses, caller.entitlement.terms.planUntil);
    if (decision.verdict === 'admitted') {
      const live = new LiveTask(workingTask(draft, skillId, decision), background, caller.memory);
      void caller.memory.keepAlive(() => this.runner.run(call, skill, live));
      return { live, isRetry: false, rateHeaders: headers };
    }

    // Refusals have thrown by now. This is a retry, or an answer to a task that has since changed.
    const { repeated } = decision;
    trace.end({ outcome: repeated || isRepeatedAnswer ? 'retry' : 'error' });
    if (!repeated && !isRepeatedAnswer) throw overtaken();
    const live =
      repeated?.verdict === 'retry'
        ? await this.join(caller, command, attempt, repeated, task)
        : await this.joinEarlyTurn(caller, masked, decision.taskId);
    // With nothing to join, the earlier call never reached its skill, so the request starts afresh.
    return live ? { live, isRetry: true, rateHeaders: headers } : this.start(caller, command);
  }

  private async join(
    caller: Caller,
    command: RunCommand,
    keys: RetryKeys,
    repeated: Extract<Repeated, { verdict: 'retry' }>,
    task?: Task,
  ) {
    // The draft may be shown or stored in place of the earlier call's task, so it must be masked.
    const message = task
      ? command.message
      : await maskRetry(caller, repeated.skill, command.message);
    const working = workingTask(draftOf({ ...command, message }, task), repeated.skill, repeated);
    const startAgain = async () => (await this.start(caller, command)).live;
    return this.retries.join(caller, keys, working, startAgain);
  }

  /** Joins the task when an answer is repeated after its retry key has expired. */
  private async joinEarlyTurn(caller: Caller, command: RunCommand, taskId: string) {
    const live = await this.callerTasks.subscribe(caller, taskId);
    // Since the task was read, the repeated turn may have ended without reaching the skill.
    return hasAnswer(caller, live.working, command) ? live : undefined;
  }
}
