// Loaded into each child of start.mjs, so that even `kill -9` of the parent leaves no orphan.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.once('disconnect', () => process.kill(process.pid, 'SIGTERM'));
  process.channel?.unref();
}
