import type { Command } from 'commander';
import { closeSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { tuneGarbageCollection } from '../platform/memory/garbage.js';

// After a stop signal, a slower start is abandoned. That is safe: it has taken no call, and
// migrations are atomic.
const FINISH_STARTING_MS = 3000;
// Closing needs a deadline, because it waits for the database, which may be down.
const CLOSE_MS = 10_000;
// A stalled reader of the log must not keep the process from exiting.
const LAST_LINES_MS = 1000;

function exit(): never {
  // Node would restore the terminal's settings, and aborts if the terminal has gone.
  for (const descriptor of [0, 1, 2]) closeSync(descriptor);
  process.exit(0);
}

/** Resolves on a signal to stop. SIGHUP means reload, unless the terminal has closed. */
function stopSignal(reload: () => void): Promise<string> {
  const terminals = [0, 1, 2].filter(isatty);
  // The handlers are never removed, as a terminal and a parent process may each send a signal.
  return new Promise((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
    process.on('SIGHUP', (signal) => (terminals.every(isatty) ? reload() : resolve(signal)));
  });
}

async function serve(): Promise<void> {
  let isReloadDue = false;
  let reload = (): void => void (isReloadDue = true);
  const signaled = stopSignal(() => reload());
  // Loaded here, so that the other commands start quickly.
  const { atMost, startGateway } = await import('../server/gateway.js');
  // This must follow the import: once a flag has changed, V8 rejects Node's compile cache.
  tuneGarbageCollection();
  const starting = startGateway(process.env);
  const interrupted = signaled.then(() => atMost(FINISH_STARTING_MS, starting));
  const gateway = await Promise.race([starting, interrupted]);
  if (!gateway) exit();
  reload = () => gateway.reload();
  if (isReloadDue) reload();

  gateway.log.info({ signal: await signaled }, 'shutting down');
  await gateway.drain();
  await atMost(CLOSE_MS, gateway.close());
  gateway.log.info({}, 'stopped');
  await nextTurn();
  await atMost(LAST_LINES_MS, new Promise((resolve) => process.stdout.write('', resolve)));
  exit();
}

export function addServeCommand(program: Command): void {
  program
    .command('serve')
    .description('Migrate the database, then serve.')
    .addHelpText(
      'after',
      `
SIGTERM and SIGINT stop it once its calls have ended. SIGHUP reloads the configuration.

Environment:
  OSTIARY_CONFIG      the configuration file (ostiary.yaml)
  DATABASE_URL        a PostgreSQL 15+ server (unset: the embedded database)
  OSTIARY_DATA_DIR    the embedded database and the generated secret (.ostiary)
  OSTIARY_SECRET      signs local tokens; required with DATABASE_URL
  HOST, PORT          the public listener (127.0.0.1, 8080)
  OSTIARY_ADMIN_HOST, OSTIARY_ADMIN_PORT
                      the admin listener (127.0.0.1, 8081)`,
    )
    .action(serve);
}
