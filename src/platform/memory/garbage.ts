import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

const GROWTH_BYTES = 128 * 2 ** 20;
const LEAST_GROWTH_PERCENT = 30;

/**
 * By default V8 lets the heap grow to four times what is in use before it collects, which breaks
 * the bound on memory. A fixed low percentage would make it collect a small heap all the time.
 */
function limitGrowth(): void {
  const percent = Math.round((100 * GROWTH_BYTES) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, LEAST_GROWTH_PERCENT)}`);
}

/** Sets how this process collects its garbage. */
export function tuneGarbageCollection(): void {
  // V8 takes calls that wait on the database for long-lived objects, and puts them where only a
  // full collection frees them. Under load that costs a fifth more memory.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // This runs after minor collections too, so the percentage is current when a full one applies it.
  new PerformanceObserver(limitGrowth).observe({ type: 'gc' });
}
