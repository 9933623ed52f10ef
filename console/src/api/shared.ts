// What the console shares with the gateway. Only types come from the schemas, so zod stays out.
export type * from '../../../src/admin/schemas/index';
export { PAGES } from '../../../src/admin/console/pages';
export { blockingLimits, type PoolLimit } from '../../../src/admin/policy/blocking-limits';
export { harmOf } from '../../../src/admin/replay/tally';
export { formatLimits, parseLimits, WINDOWS } from '../../../src/config/limits';
export type { Limits, Window } from '../../../src/config/limits';
export { OUTCOMES, PROTOCOLS, type Outcome } from '../../../src/quota/outcome';
export { TASK_STATES, type TaskState } from '../../../src/tasks/task';
