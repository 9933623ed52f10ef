import { existsSync, statfsSync } from 'node:fs';
import { availableParallelism } from 'node:os';

// Tests crash processes and never the machine, so their databases can live in memory. Creating and
// deleting them on a disk is slow.
const MEMORY = '/dev/shm';
const { bavail = 0, bsize = 0 } = existsSync(MEMORY) ? statfsSync(MEMORY) : {};
if (bavail * bsize > 4 * 2 ** 30) process.env.TMPDIR ??= MEMORY;

export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  testEnvironment: '<rootDir>/test/support/jest/environment.mjs',
  testTimeout: 120_000,
  reporters: ['default', '<rootDir>/test/support/jest/skip-reporter.cjs'],
  testSequencer: '<rootDir>/test/support/jest/sequencer.mjs',
  // More than the cores, as many files wait for timeouts. Each has gateways and databases to hold.
  maxWorkers: Math.min(availableParallelism() + 2, 8),
  // Before Node 24.9 Jest cannot require an ES module, so dependencies are compiled too.
  transform: { '\\.[mc]?[tj]s$': '<rootDir>/test/support/jest/transformer.mjs' },
  transformIgnorePatterns: [],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'] },
};
