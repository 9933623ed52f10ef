import { Worker } from 'node:worker_threads';
import { UserError } from '../../errors.js';
import type { Log } from '../../telemetry/log.js';
import type { DatabaseTarget } from '../pools.js';
import {
  checkCluster,
  clusterFolder,
  lockFolder,
  placeSocket,
  SOCKET_PORT,
} from './data-folder.js';
import { vacuumRegularly } from './vacuum.js';
import type { EngineData, EngineReport } from './worker.js';

// Named from the package's root, because tests load this file from src/ and a thread needs JavaScript.
const WORKER = new URL('../../../../dist/platform/database/embedded/worker.js', import.meta.url);

// Enough that PostgreSQL's own depth check raises an error before the thread's stack overflows.
const STACK_MB = 64;

export interface Embedded extends DatabaseTarget {
  stop: () => Promise<void>;
}

/**
 * Runs PostgreSQL in a thread of this process. A thread gets no signals, so it outlives the drain
 * after Ctrl-C, and `kill -9` ends it together with the folder's lock.
 */
export async function startEmbedded(dataDir: string, log: Log): Promise<Embedded> {
  const unlock = lockFolder(dataDir);
  try {
    checkCluster(dataDir);
    const socket = placeSocket(dataDir);
    const data = { folder: clusterFolder(dataDir), socketPath: socket.path };
    const stopEngine = await startEngine(data, log).catch((error: Error) => {
      socket.remove();
      throw new UserError(`Cannot start the embedded database in ${dataDir}: ${error.message}`);
    });
    const address = { host: socket.folder, port: SOCKET_PORT, user: 'postgres', ssl: false };
    const target = { address, isEmbedded: true };
    const stopVacuuming = vacuumRegularly(target, log);
    return {
      ...target,
      async stop() {
        await stopVacuuming();
        await stopEngine();
        socket.remove();
        unlock();
      },
    };
  } catch (error) {
    unlock();
    throw error;
  }
}

/** Resolves, once the engine serves, to the function that stops it. */
function startEngine(workerData: EngineData, log: Log): Promise<() => Promise<void>> {
  const worker = new Worker(WORKER, { workerData, resourceLimits: { stackSizeMb: STACK_MB } });
  const exited = new Promise((resolve) => worker.once('exit', resolve));
  let state: 'starting' | 'serving' | 'stopping' = 'starting';
  let failure: string | undefined;

  async function stop() {
    state = 'stopping';
    worker.postMessage('stop');
    await exited;
  }

  return new Promise((resolve, reject) => {
    worker.on('error', (error: Error) => (failure ??= error.message));
    worker.on('message', (report: EngineReport) => {
      if (report.type === 'failed') {
        failure ??= report.reason;
      } else {
        state = 'serving';
        resolve(stop);
      }
    });
    worker.once('exit', () => {
      if (state === 'starting') return reject(new Error(failure ?? 'it stopped at once'));
      if (state === 'stopping' && failure === undefined) return;
      log.error({ reason: failure }, 'The embedded database failed');
      // Nothing can be metered or saved any more. The next start recovers from the log.
      if (state === 'serving') process.exit(1);
    });
  });
}
