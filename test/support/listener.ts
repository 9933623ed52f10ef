import { once } from 'node:events';
import { request } from 'node:http';

/** Opens a GET stream, or `subscriptions/listen` if `notifications` is given, and collects its text. */
export async function listenTo(url, { token }, { notifications, headers, padding } = {}) {
  const method = 'subscriptions/listen';
  const revision = notifications ? '2026-07-28' : '2025-11-25';
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': revision,
    'io.modelcontextprotocol/clientCapabilities': {},
    padding,
  };
  const sent = request(url, {
    method: notifications ? 'POST' : 'GET',
    agent: false,
    headers: {
      authorization: `Bearer ${token}`,
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': revision,
      ...(notifications && { 'content-type': 'application/json', 'mcp-method': method }),
      ...headers,
    },
  });
  const message = { jsonrpc: '2.0', id: 'mine', method, params: { notifications, _meta } };
  const [response] = await once(sent.end(notifications && JSON.stringify(message)), 'response');
  const listener = {
    status: response.statusCode,
    text: '',
    /** Resolves to whether the gateway ended the stream properly. */
    ended: new Promise((resolve) => response.on('close', () => resolve(response.complete))),
    /** The lists that were said to have changed, in order. */
    changes: () => [...listener.text.matchAll(/(\w+)\/list_changed/g)].map(([, list]) => list),
    close: () => sent.destroy(),
  };
  response.on('error', () => {});
  response.setEncoding('utf8').on('data', (chunk) => (listener.text += chunk));
  return listener;
}
