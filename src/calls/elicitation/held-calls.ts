// Calls that a server holds open while it waits for its caller's answer. All their turns are one
// call in the ledger, which is charged only when it ends. So if its replica dies, nothing is billed.

import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import { weigh } from '../../platform/json/json.js';
import { fairConnections } from '../../platform/database/fair-connections.js';
import { TaskStore } from '../../tasks/task-store.js';
import { serializeTurns, withAnswer, type Question, type Task } from '../../tasks/task.js';
import { SkillFailure } from '../../upstreams/failure.js';
import { responseOf } from '../../wire/mcp/elicitation.js';
import type { Call, Caller, RunCommand } from '../call.js';
import { LONGEST_WAIT_MS } from '../deadlines.js';
import { runningCallOf } from '../follower.js';
import type { Screening } from '../steps/screening.js';
import { overtaken, turnsWith } from '../steps/turns.js';
import { WaitingTasks } from '../waiting-tasks.js';

const interrupted = (detail: string) =>
  new SkillFailure(detail, 'The gateway was interrupted while the skill waited for an answer.');

/** Passes questions and answers between the replica that runs a call and any other. */
@Injectable()
export class HeldCalls {
  private readonly connections = fairConnections(2);

  constructor(
    private readonly ledger: LedgerStore,
    private readonly tasks: TaskStore,
    private readonly waiting: WaitingTasks,
  ) {}

  /** Stores a running call's task with its question, and resolves to that task. */
  async ask(
    { caller, attempt, keepsContent }: Call,
    working: Task,
    asked: Question,
  ): Promise<Task> {
    const question = { ...asked, isHeld: true as const };
    const isAwaited = !keepsContent || undefined;
    const task = { ...withAnswer(working, { artifacts: [], question }), isAwaited };
    const content = { contextId: task.contextId, body: serializeTurns(task.turns), isAwaited };
    const lifetimeMs = LONGEST_WAIT_MS + attempt.lifetimeMs;
    const updatedAt = await caller.memory.withPermit(this.connections, () =>
      this.ledger.askWhileRunning(runningCallOf(caller, task), lifetimeMs, content),
    );
    if (updatedAt === null) throw interrupted('the call had ended when its server asked');
    return { ...task, state: 'input-required', updatedAt };
  }

  /** The task once it has been answered, and the answer. Undefined if the caller took too long. */
  async answerTo(caller: Caller, asked: Task, signal: AbortSignal) {
    if (!(await this.waiting.untilAnswered(caller, asked, signal))) {
      if (this.waiting.isShuttingDown) throw interrupted('the gateway shut down');
      return undefined;
    }
    const task = await this.tasks.findStored(caller, asked.id);
    const response = task?.state === 'working' && responseOf(task.turns.at(-1)!.message);
    if (!response) throw interrupted('the task was ended or erased while it waited');
    // The permits that a large task was read with must not be kept through the next question's wait.
    caller.memory.dropContent(weigh(task.turns.at(-1)));
    return { task, response };
  }

  /** Stores an answer for the replica that runs the call. False if a rule refuses the answer. */
  async answer(caller: Caller, task: Task, command: RunCommand, screening?: Screening) {
    const { rule, approvalKey } = screening ?? {};
    if (rule && approvalKey === undefined) return false;
    const { body } = await turnsWith(caller, task, command);
    const call = runningCallOf(caller, task);
    return caller.memory.withPermit(this.connections, async () => {
      // The call may have spent an approval under its own id, so the answer uses a new id.
      const use = { ...call, id: randomUUID() };
      if (approvalKey && !(await this.ledger.spendApproval(use, approvalKey, task.id)))
        return false;
      const updatedAt = await this.ledger.answerWhileRunning(call, task, body, command.delivery);
      if (updatedAt !== null) return true;
      if (approvalKey) await this.ledger.giveBackApproval(use);
      throw overtaken();
    });
  }
}
