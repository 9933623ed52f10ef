import { z } from 'zod';
import { HEALTHS } from '../outcomes.js';
import { writtenCost } from './about.js';
import { usageRow } from './calls.js';
import { count, listOf, name, pageOf, paging, pastTime, timestamp } from './common.js';

const health = z
  .enum(HEALTHS)
  .describe(
    "unreachable: this replica's circuit is open. failing: over 1% of the admitted calls since " +
      '`from` failed; or, of ten or more, 90% were rejected or cut short, in all and for most ' +
      'accounts. idle: none was admitted.',
  );
const protocol = z.enum(['http', 'rest', 'a2a', 'mcp']);
const traffic = usageRow.pick({ calls: true, refused: true, failed: true }).shape;

const about = z.object({
  id: z.string(),
  service: z.string().describe('A skill that is written by hand is its own service.'),
  pool: z.string(),
  title: z.string().nullable(),
  description: z.string().nullable(),
});

const skillSummary = about.extend({
  health,
  ...traffic,
  ...usageRow.pick({ p50Ms: true, p95Ms: true }).shape,
  rejected: count.describe('Like `cutShort` and `estimated`, it counts 24 hours at most.'),
  cutShort: count,
  estimated: count.describe('Calls whose charge is an estimate.'),
  mostlyEstimated: z.boolean().describe('Over half of its charges are estimates.'),
});
export type SkillSummary = z.infer<typeof skillSummary>;

const jsonObject = z.record(z.string(), z.unknown()).nullable();

export const skillDetail = about.extend({
  protocol,
  toolName: z.string().describe('What MCP callers call it.'),
  timeoutMs: count,
  background: z.boolean(),
  cost: writtenCost.nullable(),
  inputSchema: jsonObject,
  outputSchema: jsonObject,
});
export type SkillDetail = z.infer<typeof skillDetail>;

const serviceSummary = z.object({
  id: z.string(),
  protocol,
  skills: count,
  inFlight: count.describe('On the replica that answered.'),
  maxInFlight: count,
  health,
  ...traffic,
  failingSkills: count,
  mostlyEstimatedSkills: count,
});
export type ServiceSummary = z.infer<typeof serviceSummary>;

export const skillsQuery = z.strictObject({
  q: z.string().min(1).max(200).optional().describe('Words in the id, title or description.'),
  service: name.optional(),
  pool: name.optional(),
  health: listOf(HEALTHS).optional(),
  mostlyEstimated: z.stringbool().optional(),
  from: pastTime.optional().describe('Traffic is counted from here. Default: an hour ago.'),
  ...paging,
});
export type SkillsQuery = z.input<typeof skillsQuery>;

export const skillPage = pageOf(skillSummary).extend({
  total: count.describe('How many skills match.'),
  services: z.array(serviceSummary).describe('Every service, whatever the filters.'),
  from: timestamp,
});
export type SkillPage = z.infer<typeof skillPage>;

export const skillParams = z.object({ id: name });
