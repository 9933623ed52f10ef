import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler, McpServer as McpServer2 } from '@modelcontextprotocol/server';
import express from 'express';
import { z } from 'zod';
import { eventually, listen } from '../servers.js';

const text = (content) => ({ content: [{ type: 'text', text: content }] });

function withTools(McpServer, upstream) {
  if (upstream.build) return upstream.build(upstream);
  const server = new McpServer({ name: 'test-server', version: '1' });
  const tool = (name, shape, run) => {
    server.registerTool(name, { inputSchema: z.object(shape) }, (input, context) => {
      upstream.runs.push({ name, input, sessionId: context.sessionId });
      return run(input, context.mcpReq ?? context);
    });
  };
  tool('shout', { words: z.string() }, ({ words }) => text(words.toUpperCase()));
  tool('add', { a: z.number(), b: z.number() }, ({ a, b }) => ({
    ...text(`${a + b}`),
    structuredContent: { sum: a + b },
  }));
  tool('route', { region: z.string().meta({ 'x-mcp-header': 'Region' }) }, ({ region }) => {
    return text(region);
  });
  tool('refuse', {}, () => ({ ...text('No such saint'), isError: true }));
  tool('crash', {}, () => {
    throw new Error('password authentication failed');
  });
  tool('draw', {}, () => ({ content: [{ type: 'image', data: 'AAAA', mimeType: 'image/png' }] }));
  tool('paint', { steps: z.number() }, async ({ steps }, context) => {
    const { _meta, notify = context.sendNotification } = context;
    for (let progress = 1; progress <= steps; progress++) {
      const params = {
        progressToken: _meta.progressToken,
        progress,
        total: steps,
        message: `Coat ${progress}`,
      };
      await notify({ method: 'notifications/progress', params });
    }
    await upstream.gate;
    return { content: [{ type: 'image', data: 'AAAA', mimeType: 'image/png' }] };
  });
  tool('hang', {}, async (_input, { signal }) => {
    await once(signal, 'abort');
    upstream.cancellations++;
    return text('canceled');
  });
  return server;
}

function sessionHandler(upstream, lostSessionStatus) {
  const streams = new Map();
  upstream.untilStreamOpens = (id) => eventually(() => streams.get(id)?.headersSent);
  return async (request, response) => {
    const id = request.headers['mcp-session-id'];
    let transport = upstream.sessions.get(id);
    if (id && !transport) return response.status(lostSessionStatus).send('No such session');
    if (request.method === 'GET') streams.set(id, response);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (opened) => upstream.sessions.set(opened, transport),
        onsessionclosed: (closed) => upstream.sessions.delete(closed),
      });
      await withTools(McpServer1, upstream).connect(transport);
    }
    await transport.handleRequest(request, response, request.body);
  };
}

function sessionlessHandler(upstream) {
  return async (request, response) => {
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await withTools(McpServer1, upstream).connect(transport);
    await transport.handleRequest(request, response, request.body);
  };
}

function statelessRevisionHandler(upstream) {
  const handler = createMcpHandler(() => withTools(McpServer2, upstream), { legacy: 'reject' });
  return async ({ method, headers, body }, response) => {
    const hangUp = new AbortController();
    response.on('close', () => hangUp.abort());
    const request = new Request(upstream.url, { method, headers, signal: hangUp.signal });
    const reply = await handler.fetch(request, { parsedBody: body });
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    await pipeline(Readable.from(reply.body ?? []), response).catch(() => {});
  };
}

const HANDLERS = {
  '1.x with sessions': sessionHandler,
  '1.x without sessions': sessionlessHandler,
  '2.x': statelessRevisionHandler,
};

export const MCP_SERVER_KINDS = Object.keys(HANDLERS);

/** An MCP server on an official package, which records the tools it runs. `build` gives it others. */
export async function startMcpServer(kind, { port, build, lostSessionStatus = 404 } = {}) {
  const app = express();
  const service = await listen(app, port);
  const upstream = { ...service, url: `${service.url}/mcp`, build, runs: [], cancellations: 0 };
  upstream.sessions = new Map();
  app.all('/mcp', express.json(), HANDLERS[kind](upstream, lostSessionStatus));
  return upstream;
}
