import { questionOf, serializeTurns, taskFromRow } from '../../../src/tasks/task.js';
import { handleOf } from '../../../src/upstreams/a2a/agent-task.js';

test("an agent's handle is read and written in the form that 0.2.0 stored", () => {
  const agent = { taskId: 'theirs', contextId: 'context', known: ['digest'] };
  const parts = [{ kind: 'text', text: 'Which date?' }];
  const turn = { message: { messageId: 'm', parts }, artifacts: [], question: { parts, agent } };
  for (const body of [turn, { ...turn, later: [turn] }].map((each) => JSON.stringify(each))) {
    const times = { createdAt: new Date(0), updatedAt: new Date(0) };
    const task = taskFromRow({ ...times, contextId: 'c', reason: null, cost: null, body });
    expect(handleOf(questionOf(task))).toEqual(agent);
    expect(serializeTurns(task.turns)).toBe(body);
  }
});
