import { randomBytes } from 'node:crypto';
import { openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { answers, freePort, startServer, tempFolder } from './processes.mjs';

const EXECUTABLE = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The built gateway with its default logging, to a file. Embedded without `databaseUrl`. */
export async function startGateway(config, { databaseUrl, nodeOptions = [] } = {}) {
  const cwd = tempFolder();
  writeFileSync(join(cwd, 'ostiary.yaml'), JSON.stringify(config));
  const secret = randomBytes(32).toString('hex');
  const [port, adminPort] = [await freePort(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const server = await startServer(process.execPath, [...nodeOptions, EXECUTABLE, 'serve'], {
    cwd,
    env: {
      PORT: port,
      OSTIARY_ADMIN_PORT: adminPort,
      OSTIARY_SECRET: secret,
      DATABASE_URL: databaseUrl,
    },
    stdio: ['ignore', openSync(join(cwd, 'gateway.log'), 'w'), 'inherit'],
    isReady: answers(`${url}/readyz`),
  });
  return { ...server, url, adminUrl: `http://127.0.0.1:${adminPort}`, secret, folder: cwd };
}
