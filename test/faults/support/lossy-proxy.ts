import { once } from 'node:events';
import { connect, createServer } from 'node:net';

// ReadyForQuery, idle: the server has committed.
const COMMITTED = Buffer.from('Z\0\0\0\x05I', 'latin1');

/** A TCP proxy to the PostgreSQL at `databaseUrl` that can lose one statement or its answer. */
export async function startLossyProxy(databaseUrl) {
  const url = new URL(databaseUrl);
  const target = { host: url.hostname, port: Number(url.port) };
  const sockets = new Set();
  let trap;

  const server = createServer({ noDelay: true }, (gateway) => {
    const database = connect({ ...target, noDelay: true });
    let sprung;
    const cut = () => [gateway, database].forEach((socket) => socket.destroy());
    for (const socket of [gateway, database]) {
      sockets.add(socket.on('error', cut).on('close', cut));
    }
    gateway.on('data', (chunk) => {
      if (trap && chunk.includes(trap.text)) [sprung, trap] = [trap, undefined];
      if (sprung?.loses !== 'statement') return database.write(chunk);
      cut();
      sprung.resolve();
    });
    database.on('data', (chunk) => {
      if (!sprung) return gateway.write(chunk);
      if (!chunk.includes(COMMITTED)) return;
      cut();
      sprung.resolve();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = server.address().port;

  const lose = (loses, text) => new Promise((resolve) => (trap = { loses, text, resolve }));
  return {
    url: url.href,
    /** Each resolves once it has cut the connection of the next statement that holds the text. */
    loseAnswerTo: (text) => lose('answer', text),
    loseStatement: (text) => lose('statement', text),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
