import { startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';

/** A streaming skill that says only what a test tells it to, and when. */
export async function startScriptedSkill() {
  const skill = await startSkill({
    scripted(call, response) {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      call.send = (...parts) => response.write(`data: ${JSON.stringify({ parts })}\n\n`);
      call.say = (text) => call.send({ kind: 'text', text });
      call.report = (usage) => response.write(`data: ${JSON.stringify({ usage })}\n\n`);
      call.end = () => response.end();
      call.cut = () => response.destroy();
    },
  });
  const runOf = (taskId) =>
    eventually(() => skill.calls.find(({ body }) => body.taskId === taskId));
  return { ...skill, runOf };
}

export function configFor(skill, fields = {}) {
  const scripted = { url: `${skill.url}/scripted`, background: true };
  return {
    plans: { free: {}, one: { default: '1/day' }, open: { default: 'unlimited' } },
    defaultSkill: 'writer',
    skills: {
      writer: scripted,
      measured: { ...scripted, cost: { max: 1, per: { 'usage.tokens': 0.001 } } },
      whole: { url: `${skill.url}/slow/300`, background: true },
      sync: { url: `${skill.url}/slow/100` },
    },
    ...fields,
  };
}
