// The official MCP server with a resource, a prompt, and a tool that asks before it answers.
import { inputRequired, McpServer, ResourceTemplate } from '@modelcontextprotocol/server';
import { z } from 'zod';

const argsSchema = z.object({ text: z.string() });
const requestedSchema = { type: 'object', properties: { isSure: { type: 'boolean' } } };
const QUESTION = { method: 'elicitation/create', params: { message: 'Sure?', requestedSchema } };

export function library() {
  const server = new McpServer({ name: 'library', version: '1' });
  const pages = new ResourceTemplate('pages://length/{length}', {});
  server.registerResource('page', pages, {}, ({ href }, { length }) => ({
    contents: [{ uri: href, text: 'The page.'.padEnd(Number(length), ' And so on.') }],
  }));
  server.registerPrompt('quote', { argsSchema }, ({ text }) => ({
    messages: [{ role: 'user', content: { type: 'text', text } }],
  }));
  server.registerTool('confirm', { inputSchema: argsSchema }, ({ text }, { mcpReq }) =>
    mcpReq.inputResponses
      ? { content: [{ type: 'text', text }] }
      : inputRequired({ inputRequests: { sure: QUESTION } }),
  );
  return server;
}
