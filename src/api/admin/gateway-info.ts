import type { Catalog } from '../../catalog/catalog.js';
import { poolsOf } from '../../catalog/file/names.js';
import { formatCost } from '../../contract/costs.js';
import type { GatewayInfo } from '../../contract/schemas/index.js';
import { shellWord } from '../../contract/wording.js';
import type { Database } from '../../platform/database/database.js';
import type { Environment } from '../../platform/environment.js';
import { VERSION } from '../../platform/version.js';

/** `ostiary` is on the PATH only after a global install, so the program is named by its file. */
function commandFor({ secret, dataDir }: Environment): string {
  const program = `node ${shellWord(process.argv[1] ?? '')}`;
  return secret === undefined ? `OSTIARY_DATA_DIR=${shellWord(dataDir)} ${program}` : program;
}

export function gatewayInfo(catalog: Catalog, database: Database, env: Environment): GatewayInfo {
  const file = catalog.current;
  return {
    name: file.name,
    version: VERSION,
    publicUrl: file.publicUrl,
    now: new Date().toISOString(),
    auth: file.auth ? 'issuer' : 'local',
    database: database.isEmbedded ? 'embedded' : 'postgresql',
    command: commandFor(env),
    unit: file.unit,
    defaultPlan: file.defaultPlan ?? null,
    defaultSkill: file.defaultSkill ?? null,
    plans: [...file.plans.keys()],
    pools: poolsOf(file),
    skills: [...file.skills.values()].map(
      ({ id, pool, description, cost, annotations, retention }) => ({
        id,
        pool,
        description: description ?? null,
        readOnly: annotations?.readOnlyHint === true,
        cost: cost && formatCost(cost),
        retentionMs: retention,
      }),
    ),
    retention: { tasksMs: file.retention.tasks, callsMs: file.retention.calls },
  };
}
