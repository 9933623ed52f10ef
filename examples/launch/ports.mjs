import { once } from 'node:events';
import { createServer } from 'node:net';
import { SetupError } from '../setup-error.mjs';

/**
 * Checked before the start: another gateway on the port would answer /readyz in place of ours.
 * @param {{ host: string, port: number }} address
 * @param {string} variable The one that sets this port.
 */
export async function requireFreePort({ host, port }, variable) {
  const probe = createServer((socket) => socket.destroy());
  await once(probe.listen(port, host), 'listening').catch(({ code }) => {
    throw new SetupError(
      code === 'EADDRINUSE'
        ? `Port ${port} is in use. Stop what is using it, or set ${variable} to another port.`
        : `Cannot listen on ${host}, port ${port} (${code}). Check the host and ${variable}.`,
    );
  });
  await once(probe.close(), 'close');
}
