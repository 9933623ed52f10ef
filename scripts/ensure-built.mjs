// Installs and builds whatever is missing or out of date, so that a fresh clone just runs.
import { join } from 'node:path';
import { root, run } from './run.mjs';
import { isStale } from './stale.mjs';

for (const folder of ['.', 'examples']) {
  const installed = join(folder, 'node_modules/.package-lock.json');
  if (isStale(installed, [join(folder, 'package-lock.json')])) {
    const flags = '--include=dev --ignore-scripts --no-audit --no-fund --loglevel=error';
    run(`npm ci ${flags}`, { cwd: join(root, folder) });
  }
}

await import('./build-if-stale.mjs');
