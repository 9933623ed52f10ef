// Content that was stored before its retention was changed to `none`. The purge blanks it. If its
// task or approval is still open, the purge marks it as awaited, so it is blanked when that ends.

import { sql, type Sql } from '../platform/database/sql.js';
import { IS_WAITING } from '../rules/approvals/approval-store.js';
import { held } from '../tasks/legal-holds.js';
import { HAS_ENDED, hasNone } from '../tasks/no-content.js';
import type { Retentions } from '../tasks/retention.js';
import { firstTaskIdAt } from '../tasks/task-id.js';
import type { Expiring } from './passes.js';

function unwantedIn(file: Retentions, table: string, set: Sql) {
  const condition = sql`${hasNone(file, table)} AND octet_length(body) > 0 AND is_awaited IS NULL`;
  // Giving the unwanted rows a retention of 0 makes the pass revisit any that it found locked.
  const retention = sql`CASE WHEN ${condition} THEN 0 ELSE 1 END`;
  return { table, condition, retention, set, isHeld: held(table), payload: 'body' };
}

const BLANK_OR_MARK_TASK = sql`
  body = CASE WHEN ${HAS_ENDED} THEN '' ELSE body END,
  context_id = CASE WHEN ${HAS_ENDED} THEN '' ELSE context_id END,
  reason = CASE WHEN NOT ${HAS_ENDED} THEN reason END,
  is_awaited = CASE WHEN NOT ${HAS_ENDED} THEN true END`;
const BLANK_OR_MARK_APPROVAL = sql`body = CASE WHEN ${IS_WAITING} THEN body END, is_awaited = true`;

export const unwantedContent = (file: Retentions): Expiring[] => [
  {
    ...unwantedIn(file, 'tasks', BLANK_OR_MARK_TASK),
    order: { id: 'uuid' },
    upTo: (at) => sql`id < ${firstTaskIdAt(at)}::uuid`,
  },
  {
    ...unwantedIn(file, 'approvals', BLANK_OR_MARK_APPROVAL),
    order: { created_at: 'timestamptz', id: 'uuid' },
  },
];
