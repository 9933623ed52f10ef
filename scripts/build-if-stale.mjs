// Also npm's `prepare`, which runs at every `npx ostiary` in a checkout.
import { run } from './run.mjs';
import { isStale } from './stale.mjs';

if (isStale('dist/.built', ['src', 'console', 'prisma', 'package-lock.json'])) {
  run('node scripts/build.mjs');
}
