import { randomUUID } from 'node:crypto';
import { AgentCard, Message, Task, TaskArtifactUpdateEvent } from '@a2a-js/sdk';
import { TaskStatusUpdateEvent } from '@a2a-js/sdk';
import * as server10 from '@a2a-js/sdk/server';
import * as express10 from '@a2a-js/sdk/server/express';
import * as server03 from 'a2a-sdk-0.3/server';
import * as express03 from 'a2a-sdk-0.3/server/express';
import express from 'express';
import { eventually, listen, sleep } from '../servers.js';

export const TICKET = { name: 'ticket.pdf', mimeType: 'application/pdf', bytes: 'JVBERv/+' };
export const PICTURE_URI = `data:image/png;base64,${'A'.repeat(20_000)}`;

const constantFor = (state) => `TASK_STATE_${state.toUpperCase().replace('-', '_')}`;

const SDKS = {
  0.3: {
    ...server03,
    ...express03,
    card: (card, url) => ({ ...card, url, protocolVersion: '0.3.0' }),
    partsOf: (message) => message.parts,
    part: (part) => part,
    role: 'agent',
    state: (state) => state,
    message: (message) => ({ kind: 'message', ...message }),
    task: (task) => ({ kind: 'task', ...task }),
    snapshot: (task) => task,
    status: (update, final) => ({ kind: 'status-update', final, ...update }),
    artifact: (update) => ({ kind: 'artifact-update', ...update }),
  },
  '1.0': {
    ...server10,
    ...express10,
    card: (card, url) =>
      AgentCard.fromJSON({
        ...card,
        supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
      }),
    partsOf: (message) => Message.toJSON(message).parts,
    part: ({ kind, file, ...part }) =>
      file
        ? { filename: file.name, mediaType: file.mimeType, raw: file.bytes, url: file.uri }
        : part,
    role: 'ROLE_AGENT',
    state: constantFor,
    message: (message) => server10.AgentEvent.message(Message.fromJSON(message)),
    task: (task) => server10.AgentEvent.task(Task.fromJSON(task)),
    snapshot: (task) => server10.AgentEvent.task(task),
    status: (update) => server10.AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)),
    artifact: (update) =>
      server10.AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)),
  },
};

function publisher(sdk, bus, ids) {
  const said = (text) => {
    const parts = [sdk.part({ kind: 'text', text })];
    return { messageId: randomUUID(), role: sdk.role, contextId: ids.contextId, parts };
  };
  return {
    say: (text) => bus.publish(sdk.message(said(text))),
    start() {
      const status = { state: sdk.state('working') };
      bus.publish(sdk.task({ id: ids.taskId, contextId: ids.contextId, status }));
    },
    /** As the SDKs' samples do: the task as it was, and then that it is working. */
    resume(task) {
      bus.publish(sdk.snapshot(task));
      bus.publish(sdk.status({ ...ids, status: { state: sdk.state('working') } }, false));
    },
    write(parts, append = false, artifactId = 'a') {
      const artifact = { artifactId, name: 'answer', parts: parts.map(sdk.part) };
      bus.publish(sdk.artifact({ ...ids, artifact, append }));
    },
    report(text) {
      const status = { state: sdk.state('working'), message: said(text) };
      bus.publish(sdk.status({ ...ids, status }, false));
    },
    end(state, text) {
      const status = { state: sdk.state(state), message: text && said(text) };
      bus.publish(sdk.status({ ...ids, status }, true));
      bus.finished();
    },
  };
}

const text = (content) => [{ kind: 'text', text: content }];

/** What the agent does, by the text of the message. Any other message is echoed as an artifact. */
const BEHAVIOURS = {
  'just say': (task) => task.say('said'),
  async count(task, _parts, agent) {
    task.start();
    task.write(text('one '));
    await agent.gate;
    task.write(text('two'), true);
    task.end('completed');
  },
  book(task) {
    task.start();
    task.write(text('draft'));
    task.end('input-required', 'Which date?');
  },
  async report(task) {
    task.start();
    task.report('Looking');
    task.write(text('one '));
    task.write(text('two'), true);
    await sleep(30);
    task.end('completed');
  },
  /** Reports 300 kB, and goes on only once it has been polled. */
  async chatter(task, _parts, { requests }) {
    const before = requests.length;
    task.start();
    for (let step = 0; step < 30; step++) task.report('.'.repeat(10_000));
    await eventually(() => requests.length > before);
    task.write(text('done'));
    task.end('completed');
  },
  picture(task) {
    task.start();
    task.write([{ kind: 'file', file: { uri: PICTURE_URI } }]);
    task.end('completed');
  },
  hang(task) {
    task.start();
    task.write(text('begun'));
    return new Promise(() => {});
  },
  ...Object.fromEntries(
    ['completed', 'rejected', 'failed', 'input-required', 'auth-required'].map((state) => [
      state,
      (task) => {
        task.start();
        task.end(state, `words of ${state}`);
      },
    ]),
  ),
};

async function echo(task, parts) {
  task.start();
  await sleep(30);
  task.write(parts);
  task.end('completed');
}

/** A later turn. */
async function goOn(task, parts, waiting) {
  task.resume(waiting);
  await sleep(30);
  if (parts[0].text === 'hang') return new Promise(() => {});
  if (parts[0].text === 'soon') return task.end('input-required', 'Which date, exactly?');
  task.write([{ kind: 'file', file: TICKET }], false, 'ticket');
  task.end('completed');
}

/** An agent on the official SDK of A2A `version` ('0.3' or '1.0'), which records what it gets. */
export async function startAgent(version, { port, streaming = true, isStrict = false } = {}) {
  const sdk = SDKS[version];
  const app = express();
  const agent = {
    ...(await listen(app, port)),
    messages: [],
    canceled: [],
    refused: [],
    requests: [],
  };
  const running = new Map();

  const executor = {
    async execute({ userMessage, taskId, contextId, task: waiting }, bus) {
      const parts = sdk.partsOf(userMessage);
      const { messageId, metadata } = userMessage;
      agent.messages.push({ taskId, contextId, messageId, metadata, parts });
      running.set(taskId, publisher(sdk, bus, { taskId, contextId }));
      if (waiting) return goOn(running.get(taskId), parts, waiting);
      await (BEHAVIOURS[parts[0].text] ?? echo)(running.get(taskId), parts, agent);
    },
    async cancelTask(taskId) {
      agent.canceled.push(taskId);
      running.get(taskId).end('canceled');
    },
  };
  const about = { name: 'Test agent', description: 'For tests', version: '1', skills: [] };
  const modes = { defaultInputModes: ['text/plain'], defaultOutputModes: ['text/plain'] };
  const card = sdk.card({ ...about, ...modes, capabilities: { streaming } }, `${agent.url}/rpc`);
  const requestHandler = new sdk.DefaultRequestHandler(card, new sdk.InMemoryTaskStore(), executor);

  agent.stateOf = async (id) => {
    const method = version === '0.3' ? 'tasks/get' : 'GetTask';
    const response = await fetch(`${agent.url}/rpc`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'a2a-version': version },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { id } }),
    });
    return (await response.json()).result.status.state;
  };

  app.use((request, _response, next) => {
    agent.requests.push(request);
    next();
  });
  // The SDKs accept any context. A strict agent accepts only those that it has begun.
  const refuseUnknownContext = ({ body: { id, params } }, response, next) => {
    const sent = params.message?.contextId;
    if (!sent || agent.messages.some(({ contextId }) => contextId === sent)) return next();
    agent.refused.push(sent);
    response.json({ jsonrpc: '2.0', id, error: { code: -32602, message: 'Unknown contextId' } });
  };
  if (isStrict) app.use('/rpc', express.json(), refuseUnknownContext);
  const userBuilder = sdk.UserBuilder.noAuthentication;
  app.use('/rpc', sdk.jsonRpcHandler({ requestHandler, userBuilder }));
  app.use(
    '/.well-known/agent-card.json',
    sdk.agentCardHandler({ agentCardProvider: requestHandler }),
  );
  return agent;
}
