import Sequencer from '@jest/test-sequencer';

// Until it has timed a file, Jest judges it by its size, and these are short but slow.
const SLOW = [
  'faults/kill',
  'faults/',
  'console/',
  'events/webhooks',
  'database/standby',
  'quota/fair-bills',
  'examples/start',
  'database/embedded',
  'admin/replay',
  'quota/limiter',
  'admin/ledger',
  'cli/quotas',
];

function rank({ path }) {
  const index = SLOW.findIndex((prefix) => path.includes(`/test/${prefix}`));
  return index === -1 ? SLOW.length : index;
}

/** Starts the longest files first, so that none is left running alone at the end. */
export default class LongestFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => rank(a) - rank(b));
  }
}
