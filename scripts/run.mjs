import { spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** Runs a command line with the project's tools on PATH, and exits if it fails. */
export function run(command, { cwd = root, env = {} } = {}) {
  const PATH = join(root, 'node_modules', '.bin') + delimiter + process.env.PATH;
  const { status } = spawnSync(command, {
    cwd,
    shell: true,
    // Standard output is left to the command that asked for the build, such as `npm pack --json`.
    stdio: ['ignore', process.stderr, process.stderr],
    env: { ...process.env, PATH, ...env },
  });
  if (status !== 0) process.exit(status ?? 1);
}
