import { once } from 'node:events';
import { connect } from 'node:net';

export function requestHead(caller, framing) {
  const authorization = caller ? [`Authorization: Bearer ${caller.token}`] : [];
  const lines = ['POST /api/v1/a2a HTTP/1.1', 'Host: gateway', 'Content-Type: application/json'];
  return [...lines, ...authorization, framing, '', ''].join('\r\n');
}

export function rawRequest(caller, method, params) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  return requestHead(caller, `Content-Length: ${Buffer.byteLength(body)}`) + body;
}

/** A socket to the gateway that reads nothing until `read` is called. */
export async function rawClient(gateway, ...writes) {
  const socket = connect(Number(gateway.env.PORT), '127.0.0.1').on('error', () => {});
  await once(socket, 'connect');
  const client = {
    socket,
    received: '',
    write: (data) => new Promise((resolve) => socket.write(data, resolve)),
    read() {
      socket.setEncoding('latin1').on('data', (chunk) => (client.received += chunk));
      return client;
    },
  };
  for (const data of writes) await client.write(data);
  return client;
}
