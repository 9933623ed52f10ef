// Histograms of durations, in the text of daily_totals.latencies: see prisma/migrations/0014_budgets.
const BINS = 1024;
const BINS_PER_E = 50;
// Longer than the text of a histogram that lists every bin once.
const LONGEST_TEXT = 16 * BINS;
const [COMMA, ZERO] = [44, 48];

// One buffer is reused, as a report may count half a million histograms, one at a time.
const counts = new Float64Array(BINS);

/** Adds up histograms in `counts`. It parses in place, as a month has millions of entries. */
function count(texts: string[]): number {
  counts.fill(0);
  let total = 0;
  for (const text of texts) {
    for (let at = 0, entry = 0; at <= text.length; at++) {
      const code = at < text.length ? text.charCodeAt(at) : COMMA;
      if (code !== COMMA) {
        entry = entry * 10 + code - ZERO;
        continue;
      }
      const calls = Math.floor(entry / BINS);
      counts[entry - calls * BINS]! += calls;
      total += calls;
      entry = 0;
    }
  }
  return total;
}

export class Latencies {
  private texts: string[] = [];
  private length = 0;

  add(text: string): void {
    this.texts.push(text);
    this.length += text.length;
    if (this.length <= LONGEST_TEXT) return;
    count(this.texts);
    const entries = [...counts].flatMap((calls, bin) => (calls > 0 ? [calls * BINS + bin] : []));
    this.texts = [entries.join()];
    this.length = 0;
  }

  /** In milliseconds, for percents in rising order. Null if no call was timed. */
  percentiles(...percents: number[]): (number | null)[] {
    const total = count(this.texts);
    let [bin, below] = [-1, 0];
    return percents.map((percent) => {
      if (total === 0) return null;
      while (below * 100 < total * percent) below += counts[++bin]!;
      return Math.round(Math.expm1(bin / BINS_PER_E));
    });
  }
}
