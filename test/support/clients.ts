import { ClientFactory as Factory1, JsonRpcTransportFactory as JsonRpc1 } from '@a2a-js/sdk/client';
import {
  Client as Mcp2,
  StreamableHTTPClientTransport as Http2,
} from '@modelcontextprotocol/client';
import { Client as Mcp1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  ClientFactory as Factory03,
  JsonRpcTransportFactory as JsonRpc03,
} from 'a2a-sdk-0.3/client';

// The official clients, each starting from nothing but the gateway's URL and a token.

function fetchAs({ token }) {
  return (url, init) => {
    const headers = new Headers(init?.headers);
    headers.set('authorization', `Bearer ${token}`);
    return fetch(url, { ...init, headers });
  };
}

export function a2a03Client(gateway, caller) {
  const transports = [new JsonRpc03({ fetchImpl: fetchAs(caller) })];
  return new Factory03({ transports }).createFromUrl(gateway.url);
}

export function a2a1Client(gateway, caller) {
  const transports = [new JsonRpc1({ fetchImpl: fetchAs(caller) })];
  return new Factory1({ transports }).createFromUrl(gateway.url);
}

const INFO = { name: 'tests', version: '1.0.0' };

function connector(Client, Transport, fixed = {}) {
  return async (gateway, transportOptions, path = '/mcp', clientOptions = {}) => {
    const client = new Client(INFO, { ...fixed, ...clientOptions });
    await client.connect(new Transport(new URL(gateway.url + path), transportOptions));
    return client;
  };
}

export const MCP_CLIENTS = {
  '1.x': connector(Mcp1, Http1),
  '2.x on 2025-11-25': connector(Mcp2, Http2),
  '2.x on 2026-07-28': connector(Mcp2, Http2, {
    versionNegotiation: { mode: { pin: '2026-07-28' } },
  }),
};

export const withToken = (caller) => ({ fetch: fetchAs(caller) });
