// Installs and builds whatever is missing or out of date, so that a fresh clone just runs.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.mjs';

function modified(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  const children = readdirSync(path).map((name) => modified(join(path, name)));
  return Math.max(stats.mtimeMs, ...children);
}

function isStale(product, sources) {
  const built = modified(join(root, product));
  return sources.some((source) => modified(join(root, source)) > built);
}

for (const folder of ['.', 'examples']) {
  const installed = join(folder, 'node_modules/.package-lock.json');
  if (isStale(installed, [join(folder, 'package-lock.json')])) {
    const flags = '--include=dev --ignore-scripts --no-audit --no-fund --loglevel=error';
    run(`npm ci ${flags}`, { cwd: join(root, folder) });
  }
}

if (isStale('dist/.built', ['src', 'console', 'prisma', 'package-lock.json'])) {
  run('node scripts/build.mjs');
}
