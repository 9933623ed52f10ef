#!/usr/bin/env node
// The command line.
// - Stdout holds the answer alone. Notes, progress and errors go to stderr.
// - Other people's text passes through `printable`, so that it cannot steer a terminal.
// - The commands in admin/ use only the admin API, so they work from another machine.
// - For a quick start, only the command that runs is loaded. The help loads them all, so each
//   imports Nest and the database only when it needs them.

import { ApiError } from '../contract/client.js';
import { UserError } from '../platform/errors.js';
import { loadProgram } from './program.js';

const program = await loadProgram(process.argv[2]);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UserError || error instanceof ApiError)) throw error;
  console.error(error.message);
  process.exit(1);
}
