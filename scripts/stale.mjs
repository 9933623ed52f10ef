import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './run.mjs';

function modified(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  const children = readdirSync(path).map((name) => modified(join(path, name)));
  return Math.max(stats.mtimeMs, ...children);
}

export function isStale(product, sources) {
  const built = modified(join(root, product));
  return sources.some((source) => modified(join(root, source)) > built);
}
