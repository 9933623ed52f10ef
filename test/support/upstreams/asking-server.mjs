// MCP servers on the official packages whose tools ask their caller. Run with `1.x` or `2.x` as its
// argument, it serves stdio.
import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import {
  ElicitResultSchema,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/sdk/types.js';
import { inputRequired, McpServer as McpServer2 } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

export const FORM = {
  type: 'object',
  properties: {
    name: { type: 'string', title: 'Name', description: 'Who the table is for' },
    seat: { type: 'string', enum: ['window', 'garden'], default: 'window' },
  },
  required: ['name'],
};

const INFO = { name: 'asking-server', version: '1' };
const INPUT = { inputSchema: z.object({ forms: z.number(), url: z.boolean().optional() }) };

function questionsOf({ forms, url }) {
  const form = (_, at) => ({ message: `Who is guest ${at + 1}?`, requestedSchema: FORM });
  const link = { mode: 'url', message: 'Pay the deposit', url: 'https://example.com/pay' };
  return [...Array.from({ length: forms }, form), ...(url ? [link] : [])];
}

const said = (responses) => responses.map(({ action, content }) => content?.name ?? action).join();
const text = (value) => ({ type: 'text', text: value });
const booked = (responses) => ({ content: [text(said(responses))], _meta: { pages: 2 } });

/** Holds its call open. `aside` asks on the session's own stream, and not on the call's. */
export function olderServer({ runs, untilStreamOpens } = { runs: [] }) {
  const server = new McpServer1(INFO);
  async function askAll(send, input) {
    const responses = [];
    for (const question of questionsOf(input)) {
      const params = question.url ? { ...question, elicitationId: 'deposit' } : question;
      responses.push(await send({ method: 'elicitation/create', params }, ElicitResultSchema));
      runs.push(responses.at(-1));
    }
    return responses;
  }
  const sendAside = (...request) => server.server.request(...request);
  server.registerTool('book', INPUT, async (input, { sendRequest }) => {
    return booked(await askAll(sendRequest, input));
  });
  server.registerTool('aside', INPUT, async (input, { sessionId }) => {
    // The package drops a question if the stream is not open, and a pause can delay that.
    await untilStreamOpens?.(sessionId);
    return booked(await askAll(sendAside, input));
  });
  server.registerTool('deposit', {}, () => {
    if (runs.includes('deposit refused')) return { content: [text('paid')] };
    runs.push('deposit refused');
    const [link] = questionsOf({ forms: 0, url: true });
    throw new UrlElicitationRequiredError([{ ...link, elicitationId: 'deposit' }]);
  });
  server.registerTool('offered', {}, () => {
    return { content: [text(JSON.stringify(server.server.getClientCapabilities()))] };
  });
  const askOne = async ({ sendRequest }) => said(await askAll(sendRequest, { forms: 1 }));
  withReads(server, askOne);
  return server;
}

/** Ends each round with a question. `together` asks all of them in one result. */
export function statelessServer({ runs } = { runs: [] }) {
  const server = new McpServer2(INFO);
  const request = (params) => ({ method: 'elicitation/create', params });
  function askNext(input, { mcpReq }, finish) {
    const responses = JSON.parse(mcpReq.requestState()?.replace('private ', '') ?? '[]');
    if (mcpReq.inputResponses) {
      responses.push(mcpReq.inputResponses.next);
      runs.push(responses.at(-1));
    }
    const question = questionsOf(input)[responses.length];
    if (!question) return finish(responses);
    const requestState = `private ${JSON.stringify(responses)}`;
    return inputRequired({ inputRequests: { next: request(question) }, requestState });
  }
  server.registerTool('book', INPUT, (input, context) => askNext(input, context, booked));
  server.registerTool('together', INPUT, (input, { mcpReq: { inputResponses } }) => {
    if (inputResponses) return booked(Object.values(inputResponses));
    return inputRequired({ inputRequests: { ...questionsOf(input).map(request) } });
  });
  server.registerTool('offered', {}, ({ mcpReq: { envelope } }) => {
    const offered = envelope['io.modelcontextprotocol/clientCapabilities'];
    return { content: [text(JSON.stringify(offered))] };
  });
  withReads(server, (context) => askNext({ forms: 1 }, context, said));
  return server;
}

/** Adds a prompt and a resource. `ask` gives their text, or a result that asks. */
function withReads(server, ask) {
  const answering =
    (write) =>
    async (...args) => {
      const answer = await ask(args.at(-1));
      return typeof answer === 'string' ? write(answer) : answer;
    };
  const prompt = answering((name) => ({ messages: [{ role: 'user', content: text(name) }] }));
  const card = answering((name) => ({ contents: [{ uri: 'table://card', text: name }] }));
  server.registerPrompt('greet', {}, prompt);
  server.registerResource('card', 'table://card', {}, card);
}

if (process.argv[2] === '1.x') void olderServer().connect(new StdioServerTransport());
if (process.argv[2] === '2.x') serveStdio(() => statelessServer());
