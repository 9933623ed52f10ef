import { Injectable } from '@nestjs/common';
import type { FinalOutcome } from '../contract/outcomes.js';
import type { CallKey } from '../metering/ledger/records.js';
import { weigh } from '../platform/json/json.js';
import { joinedText, ReplyMask } from '../rules/masks/reply.js';
import { messagesOf } from '../tasks/a2a-view.js';
import { AgentContext } from '../tasks/agent-context.js';
import { TaskTable } from '../tasks/task-table.js';
import { questionOf, stateOf, withAnswer, type Question, type Task } from '../tasks/task.js';
import { progressOf } from '../upstreams/adapter.js';
import { SkillFailure } from '../upstreams/failure.js';
import { capabilitiesOf } from '../upstreams/protocols.js';
import type { Skill, SkillRequest, SkillResult, SkillRun } from '../upstreams/skill.js';
import type { ElicitResponse } from '../wire/mcp/elicitation.js';
import type { Part } from '../wire/parts.js';
import type { Progress } from '../wire/progress.js';
import { CallReport } from './call-report.js';
import { CallWatcher } from './call-watcher.js';
import { onBehalfOf, type Call, type Caller } from './call.js';
import { HeldCalls } from './elicitation/held-calls.js';
import { declineOf, elicitationOf, isElicitation } from './elicitation/rounds.js';
import { runningCallOf } from './follower.js';
import type { LiveTask } from './live-task.js';
import { Settler, type Ending } from './steps/settler.js';
import { UnreachedCalls } from './unreached-calls.js';

const SHUT_DOWN: SkillResult = {
  outcome: 'failed',
  reason: 'The gateway shut down before the skill answered.',
  detail: 'the call was still running at the end of the shutdown',
};

interface Running {
  live: LiveTask;
  run: SkillRun;
  mask?: ReplyMask;
  /** Set once: by a cancel, or else by the run's result. */
  ending?: Ending;
  /** Set while the watcher looks for another replica's cancel. */
  unwatch?: () => void;
  /** Once its server has asked a question on the open call: the task as it stands. */
  held?: { task: Task; waits: AbortController };
}

function endingOf(run: SkillRun, outcome: FinalOutcome): Ending {
  const bill = run.bill(outcome);
  // A canceled run is free only if it never reached its service.
  const isUnreached = outcome === 'unavailable' || (outcome === 'canceled' && !bill.billable);
  return { outcome, isUnreached, ...bill };
}

function taskWith({ live, held }: Running, result: SkillResult, { outcome }: Ending): Task {
  const working = held?.task ?? live.working;
  if (outcome === 'canceled') return { ...(held?.task ?? live.current()), state: 'canceled' };
  if (result.outcome === 'completed') {
    const { question } = result;
    const artifacts = [...live.streamed(), ...result.artifacts];
    const state = question ? 'input-required' : 'completed';
    return { ...withAnswer(working, { artifacts, question }), state };
  }
  const cause = [result.detail, result.cause].filter(Boolean).join(': ');
  const stillWaits = result.outcome === 'unavailable' && working.turns.length > 1;
  const state = stillWaits ? 'input-required' : stateOf(result.outcome);
  const { errorMeta } = result;
  const answered = withAnswer(working, { artifacts: live.streamed(), cause, errorMeta });
  return { ...answered, state, reason: result.reason };
}

/** Tells the skill to drop its own task, whose question will never be answered. */
export function abandon(skill: Skill, caller: Caller, task: Task): void {
  const state = questionOf(task)?.state;
  if (!state) return;
  const onBehalf = onBehalfOf(caller, task.id);
  if (isElicitation(task)) skill.decline(declineOf(onBehalf, task));
  else skill.abandon(onBehalf, state);
}

/** Forwards admitted calls and always settles them, whatever becomes of the caller's socket. */
@Injectable()
export class Runner {
  /** The calls that are running or being saved. A shutdown waits for them. */
  count = 0;
  // Keyed by call id. It is not a Map, because the old hash tables that a Map leaves behind when it
  // resizes would keep finished calls in memory until a full garbage collection.
  private readonly running = Object.create(null) as Record<string, Running>;
  private isShuttingDown = false;

  constructor(
    private readonly settler: Settler,
    private readonly watcher: CallWatcher,
    private readonly unreached: UnreachedCalls,
    private readonly heldCalls: HeldCalls,
    private readonly report: CallReport,
    private readonly table: TaskTable,
  ) {}

  /** The call's task, if this replica is running the call. A held call's is in the database. */
  liveTask(id: string): LiveTask | undefined {
    const running = this.running[id];
    return running?.held ? undefined : running?.live;
  }

  /** Cancels a call on any replica. Resolves once it has ended, by the cancel or by its answer. */
  async cancel(key: CallKey): Promise<void> {
    this.cancelHere(key.id);
    await (this.liveTask(key.id)?.finished() ?? this.watcher.askToCancel(key));
  }

  /**
   * Cancels a call that this replica runs, unless its result has arrived. The run is billed and
   * stopped in one step, so that no work is done that the bill does not count.
   */
  cancelHere(id: string): void {
    const running = this.running[id];
    if (!running || running.ending) return;
    running.ending = endingOf(running.run, 'canceled');
    running.run.stop();
  }

  /** Fails every call that is still waiting for its skill, and any admitted from now on. */
  stopAll(): void {
    this.isShuttingDown = true;
    for (const { run } of Object.values(this.running)) run.stop();
  }

  async run(call: Call, skill: Skill, live: LiveTask): Promise<void> {
    const { attempt, caller } = call;
    const startedAt = performance.now();
    this.count++;
    try {
      const context = capabilitiesOf(skill.config).choosesContexts
        ? new AgentContext(this.table, caller, live.working, skill.config.service, call)
        : undefined;
      const { running, result, ending } = await this.forward(call, skill, live, context);
      const skillMs = performance.now() - startedAt;
      const ended = taskWith(running, result, ending);
      const answered = context?.keptIn(ended) ?? ended;
      const weight = weigh(answered.turns);
      if (ending.isUnreached) this.unreached.add(attempt, weight);
      else this.unreached.reached(attempt);

      const deadline = startedAt + attempt.lifetimeMs;
      const saving = this.settler.settle(call, live, answered, ending, { weight, deadline });
      const { task, outcome, cost } = await saving;
      live.finish(task);
      // The skill asked a question, but a cancel or the deadline had already ended the call.
      if (answered.state === 'input-required' && outcome !== result.outcome) {
        abandon(skill, caller, answered);
      }
      const detail =
        result.outcome !== 'completed' && result.outcome === outcome ? result.detail : undefined;
      this.report.finished(call, outcome, skillMs, detail, cost);
      if (outcome === 'completed' && ending.charge?.estimated) this.report.unmeasured(call);
    } catch (error) {
      live.fail(error);
      this.report.unsaved(call, error);
    } finally {
      delete this.running[attempt.id];
      this.count--;
    }
  }

  private async forward(call: Call, skill: Skill, live: LiveTask, agentContext?: AgentContext) {
    const { attempt, caller, trace } = call;
    const { working } = live;
    const { id: taskId, contextId, turns } = working;
    const isLaterTurn = turns.length > 1;
    const isLaterRound = attempt.isLaterRound === true;
    const onProgress = (progress: Progress): void => live.report(progress);
    const onPiece = (parts: Part[]): void => {
      live.append(parts);
      if (!call.reportsPieces || !call.wantsProgress) return;
      onProgress(mask ? { message: joinedText(parts) || undefined } : progressOf(parts));
    };
    const mask: ReplyMask | undefined =
      call.replyMasks &&
      new ReplyMask(call.replyMasks, attempt.account, {
        onPiece,
        onProgress,
        onFailure: () => run.stop(),
      });
    const request: SkillRequest = {
      contextId,
      agentContext,
      message: isLaterRound ? turns[0]!.message : live.message,
      history: isLaterTurn ? messagesOf(working, turns.slice(0, -1)) : undefined,
      question: questionOf(working),
      elicitation:
        caller.elicitation?.modes.length || isLaterRound
          ? elicitationOf(working, caller, (asked) => this.ask(call, running, asked))
          : undefined,
      traceparent: trace.startSkill(),
      memory: caller.memory,
      onProgress: call.wantsProgress ? (mask?.onProgress ?? onProgress) : undefined,
      // The spread comes last, because Node 20 is slow to add fields after a leading spread.
      ...onBehalfOf(caller, taskId),
    };
    const run = skill.run(request, live.isLongWork ? (mask?.onPiece ?? onPiece) : undefined);
    const running: Running = { live, run, mask };
    this.running[attempt.id] = running;
    if (this.isShuttingDown) run.stop();
    // A working task that is stored can be canceled through any replica.
    if (call.isStored) this.watch(runningCallOf(caller, working), running);

    const result = await run.result;
    running.unwatch?.();
    running.held?.waits.abort();
    trace.endSkill();
    const ending = (running.ending ??= endingOf(run, result.outcome));
    const isShutDown = this.isShuttingDown && result.outcome === 'failed';
    const ended = { running, result: isShutDown ? SHUT_DOWN : result, ending };
    if (!mask) return ended;

    const masked = await mask.finish(ended.result, skill.config);
    // A cancel is billed as always, even if the mask has failed.
    if (!mask.failure || ending.outcome === 'canceled') return { running, result: masked, ending };
    if (result.outcome === 'completed' && result.question) {
      abandon(skill, caller, withAnswer(working, result));
    }
    const { outcome } = mask.failure;
    // A service that had finished has reported its figures, so nothing needs to be estimated.
    const isMeasured = outcome === 'cut_short' && result.outcome === 'completed';
    const billed = isMeasured ? { ...ending, outcome } : endingOf(run, outcome);
    return { running, result: masked, ending: billed };
  }

  private watch(key: CallKey, running: Running): void {
    running.unwatch ??= this.watcher.watch({
      key,
      onEnd: () => running.run.stop(),
      onCancelAsked: () => this.cancelHere(key.id),
    });
  }

  /** Puts a question to the caller of a call that its server holds open. */
  private async ask(call: Call, running: Running, asked: Question): Promise<ElicitResponse> {
    const { caller, attempt } = call;
    const question = running.mask ? await running.mask.question(asked) : asked;
    if (!question || running.ending) throw new SkillFailure('the call ended before its question');
    const held = (running.held ??= { task: running.live.working, waits: new AbortController() });
    this.watch(runningCallOf(caller, held.task), running);
    held.task = await this.heldCalls.ask(call, held.task, question);
    if (!running.ending) running.live.finish(held.task);
    const answered = await this.heldCalls.answerTo(caller, held.task, held.waits.signal);
    if (!answered) {
      // The caller has let the question lapse, and pays for the work so far as if it had canceled.
      this.cancelHere(attempt.id);
      return { action: 'decline' };
    }
    held.task = answered.task;
    return answered.response;
  }
}
