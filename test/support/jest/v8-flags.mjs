/** A test's process seldom lives long enough to gain from optimising, so only the hottest code is. */
export const OPTIMISE_LATE = [
  '--wasm-tiering-budget=500000000',
  // Later versions have no such flag.
  ...(process.version.startsWith('v20.') ? ['--interrupt-budget=1000000'] : []),
];

/** Collecting garbage is much of what a start costs, too. */
export const QUICK_START = [...OPTIMISE_LATE, '--min-semi-space-size=32'];
