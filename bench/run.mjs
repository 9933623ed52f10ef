import { Argument, program } from 'commander';
import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import { accounts } from './parts/stored/accounts.mjs';
import { backlog } from './parts/stored/backlog.mjs';
import { commands } from './parts/commands.mjs';
import { credits } from './parts/loads/credits.mjs';
import { events } from './parts/loads/events.mjs';
import { grants } from './parts/loads/grants.mjs';
import { features } from './parts/features.mjs';
import { importing } from './parts/import.mjs';
import { listeners } from './parts/listeners.mjs';
import { records } from './parts/stored/records.mjs';
import { replies } from './parts/loads/replies.mjs';
import { rivals } from './parts/rivals.mjs';
import { rules } from './parts/loads/rules.mjs';
import { sealing, verifying } from './parts/stored/seals.mjs';
import { search } from './parts/stored/search.mjs';
import { services } from './parts/services.mjs';
import { budgets, protocols, scale } from './parts/loads/shapes.mjs';
import { sizes } from './parts/sizes.mjs';
import { soak } from './parts/loads/soak.mjs';
import { streams } from './parts/streams.mjs';
import { toolSearch } from './parts/tool-search.mjs';
import { upgrade } from './parts/stored/upgrade.mjs';
import { query } from './support/postgres.mjs';
import { succeeds } from './support/processes.mjs';
import { printTable, progress, whole } from './support/report.mjs';
import { setStage } from './support/stage.mjs';

const PARTS = {
  rivals,
  replies,
  protocols,
  grants,
  budgets,
  credits,
  events,
  rules,
  services,
  sizes,
  features,
  commands,
  streams,
  listeners,
  backlog,
  sealing,
  verifying,
  search,
  accounts,
  records,
  import: importing,
  'tool-search': toolSearch,
  upgrade,
  scale,
  soak,
};

program
  .name('npm run bench --')
  .addArgument(
    new Argument('[parts...]', 'what to measure (default: all)').choices(Object.keys(PARTS)),
  )
  .option('--only <pattern>', 'of a part with many cases, those whose names match', '')
  .option('--rounds <n>', 'rounds of each comparison', Number, 3)
  .option('--seconds <n>', 'length of each measurement', Number, 3)
  .option('--minutes <n>', 'length of the soak', Number, 5)
  .option('--scale <n>', 'multiplies the sizes of content and of seeded data', Number, 1)
  .option('--toole <folder>', "for tool-search, a clone of MetaTool's repository", '')
  .option('--profile <folder>', 'where each gateway writes a CPU profile', '')
  .parse();

async function runPart(name, options) {
  progress(`part: ${name}`);
  const stage = await setStage(options);
  const rows = await PARTS[name](stage, options);
  const [{ server_version }] = await query(stage.postgres.url, 'SHOW server_version');
  const machine = `${cpus().length} × ${cpus()[0].model}, Node ${process.version}, PostgreSQL ${server_version}`;
  console.log(`\n${name}: ${whole(process.uptime())} s on ${machine}\n`);
  printTable(rows);
  await stage.postgres.stop();
}

/** A process for each, so that one that fails takes only its own servers and figures with it. */
async function runApart(names, options) {
  const flags = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  const failed = [];
  for (const name of names) {
    if (!(await succeeds(process.execPath, [import.meta.filename, name, ...flags])))
      failed.push(name);
  }
  if (failed.length > 0) program.error(`These parts failed: ${failed.join(', ')}`);
}

if (['wrk', 'nginx'].some((tool) => spawnSync(tool, ['-v']).error)) {
  program.error('The benchmark needs Linux and: apt install wrk nginx-light postgresql');
}
const names = program.args.length > 0 ? program.args : Object.keys(PARTS);
await (names.length === 1 ? runPart(names[0], program.opts()) : runApart(names, program.opts()));
process.exit(0);
