import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.mjs';

rmSync(join(root, 'dist'), { recursive: true, force: true });

// Prisma would download its schema engine, which `generate` never runs; any executable will do.
run('prisma generate --no-hints', {
  env: { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' },
});
run('nest build');
cpSync(join(root, 'src/metering/sql'), join(root, 'dist/metering/sql'), { recursive: true });
run('vite build console --logLevel warn');
run('vite build portal --logLevel warn');
chmodSync(join(root, 'dist/cli/main.js'), 0o755);

// Written last, so that an interrupted build is not mistaken for a finished one.
writeFileSync(join(root, 'dist/.built'), '');
