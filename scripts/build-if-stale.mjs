// Also npm's `prepare`, which runs at every `npx ostiary` in a checkout.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { install } from './install.mjs';
import { root, run } from './run.mjs';

const SOURCES = ['src', 'console', 'portal', 'prisma', 'package-lock.json'];
const TOOLS = ['prisma', 'nest', 'vite'];

function modified(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  const children = readdirSync(path).map((name) => modified(join(path, name)));
  return Math.max(stats.mtimeMs, ...children);
}

const built = modified(join(root, 'dist/.built'));
if (SOURCES.some((source) => modified(join(root, source)) > built)) {
  // A global install from a git URL runs `prepare` without installing them.
  if (!TOOLS.every((tool) => existsSync(join(root, 'node_modules/.bin', tool)))) install('.');
  run('node scripts/build.mjs');
}
