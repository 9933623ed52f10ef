// A service of each protocol that returns what it is sent. A2A and MCP are the official servers.
import { AgentCard, Task, TaskState } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import { createMcpHandler } from '@modelcontextprotocol/server';
import express from 'express';
import { library } from './library.mjs';
import { echoTool } from './echo-tool.mjs';

const url = `http://127.0.0.1:${process.env.PORT}`;
const PIECE = `data: ${JSON.stringify({ parts: [{ kind: 'text', text: 'word ' }] })}\n\n`;
const TOKEN = { access_token: 'exchanged', token_type: 'Bearer', expires_in: 300 };

// As in the SDK's samples: the task, then its artifact, then its end.
const executor = {
  async execute({ taskId, contextId, userMessage }, events) {
    const task = Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } });
    const artifact = { artifactId: taskId, parts: userMessage.parts };
    const status = { state: TaskState.TASK_STATE_COMPLETED };
    events.publish(AgentEvent.task(task));
    events.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact }));
    events.publish(AgentEvent.statusUpdate({ taskId, contextId, status }));
    events.finished();
  },
  async cancelTask() {},
};
const card = AgentCard.fromJSON({
  name: 'Echo',
  supportedInterfaces: [
    { url: `${url}/api/v1/a2a`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
  ],
  capabilities: { streaming: true },
});
const agent = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);

function overMcp(makeServer) {
  const handler = createMcpHandler(makeServer);
  return async ({ method, headers, body }, response) => {
    const reply = await handler.fetch(new Request(url, { method, headers }), { parsedBody: body });
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
  };
}

function describe(operations) {
  const field = (type) => ({ type, description: `Any ${type}, which comes back as it was sent.` });
  const row = { type: 'object', properties: { id: field('integer'), price: field('number') } };
  const properties = { text: field('string'), rows: { type: 'array', items: row } };
  const content = { 'application/json': { schema: { type: 'object', properties } } };
  const paths = {};
  for (let n = 0; n < operations; n++) {
    const responses = { 200: { description: 'The same.', content } };
    const summary = `Returns what it is sent, as operation ${n}.`;
    paths[`/rest/${n}`] = {
      post: { operationId: `echo${n}`, summary, requestBody: { content }, responses },
    };
  }
  return { openapi: '3.1.0', info: { title: 'Echo', version: '1' }, servers: [{ url }], paths };
}

function writePieces({ body }, response) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (let n = 0; n < body.message.parts[0].data.pieces; n++) response.write(PIECE);
  response.end();
}

express()
  .disable('etag')
  .use(express.json({ limit: '128mb' }))
  .post('/http', ({ body }, response) => response.json({ parts: body.message.parts }))
  .post('/pieces', writePieces)
  .post('/rest/:n', ({ body }, response) => response.json(body))
  .get('/openapi/:count', ({ params }, response) => response.json(describe(params.count)))
  .post('/mcp', overMcp(echoTool))
  .post('/library', overMcp(library))
  .post('/token', (_request, response) => response.json(TOKEN))
  .use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: agent }))
  .use(
    '/api/v1/a2a',
    jsonRpcHandler({ requestHandler: agent, userBuilder: UserBuilder.noAuthentication }),
  )
  .listen(Number(process.env.PORT), '127.0.0.1');
