// The entry point of the embedded database's thread.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { parentPort, workerData } from 'node:worker_threads';
import { Bridge } from './bridge.js';
import { Engine, stayAwake } from './engine.js';

export interface EngineData {
  folder: string;
  socketPath: string;
}

export type EngineReport = { type: 'ready' } | { type: 'failed'; reason: string };

const { folder, socketPath } = workerData as EngineData;
const gateway = parentPort!;

function report(message: EngineReport): void {
  gateway.postMessage(message);
}

// In a thread, process.exit ends the thread alone, and no `catch` can stop it.
function fail(reason: string): never {
  report({ type: 'failed', reason });
  process.exit(1);
}

function sync(path: string): void {
  const descriptor = fs.openSync(path, 'r');
  fs.fsyncSync(descriptor);
  fs.closeSync(descriptor);
}

/** A killed gateway's initialise.js may still be writing a draft, so move it before deleting it. */
function discardDrafts(drafts: string): void {
  for (const name of fs.readdirSync(drafts)) {
    const moved = join(drafts, `${name}.old`);
    fs.renameSync(join(drafts, name), moved);
    fs.rmSync(moved, { recursive: true });
  }
}

/** Builds the database beside its place, so that it appears there whole or not at all. */
async function createDatabase(): Promise<void> {
  // Named so that it cannot be a folder of the user's.
  const drafts = `${folder}.ostiary-draft`;
  fs.mkdirSync(drafts, { recursive: true, mode: 0o700 });
  discardDrafts(drafts);
  const draft = fs.mkdtempSync(join(drafts, 'new-'));

  // Building takes 700 MB, which only the end of a process gives back. Optimising code that runs
  // once would double its time.
  const script = fileURLToPath(new URL('initialise.js', import.meta.url));
  const builder = spawn(process.execPath, ['--liftoff-only', script, draft], {
    stdio: ['ignore', 'ignore', 'pipe'],
    // Only the gateway should get Ctrl-C.
    detached: true,
  });
  const [errors] = await Promise.all([text(builder.stderr), once(builder, 'exit')]);
  if (builder.exitCode !== 0) {
    fail(/^\w*Error\b.*/m.exec(errors)?.[0] ?? `it ended with ${builder.signalCode ?? 'an error'}`);
  }

  for (const name of fs.readdirSync(draft, { recursive: true, encoding: 'utf8' })) {
    sync(join(draft, name));
  }
  sync(draft);
  fs.renameSync(draft, folder);
  // A killed gateway's initialise.js may have started late, and made its draft again.
  discardDrafts(drafts);
  fs.rmdirSync(drafts);
  sync(dirname(folder));
}

stayAwake();
if (!fs.existsSync(folder)) await createDatabase();

const engine = await Engine.open(folder, fail);
// The database opened, so the folder is Ostiary's. Copying it may have widened its mode.
fs.chmodSync(folder, 0o700);
const bridge = new Bridge(engine);
await bridge.listen(socketPath);
report({ type: 'ready' });

await once(gateway, 'message');
bridge.close();
await engine.close();
process.exit(0);
