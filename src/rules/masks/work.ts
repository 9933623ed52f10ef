// Masking is written as generators, which yield wherever the work can pause. Small content is done
// at once. Large content takes turns on the thread, so that it never stalls another account.

import { takeTurn } from '../../platform/memory/thread-turns.js';

/** Yields how many characters it has dealt with since it last yielded. */
export type Work<Result> = Generator<number, Result, void>;

const SLICE_MS = 2;
// The time budget grows with each character, so linear work fits and quadratic work soon runs out.
const ALLOWED_MS = { atFirst: 1000, perCharacter: 0.005 };
// Time beyond this in one slice is most likely a pause of the whole process.
const MAX_COUNTED_MS = 250;

export class MaskTooSlow extends Error {}

/** Runs the masking of one message or reply within a time budget. Calls of `run` must not overlap. */
export class Pacer {
  private leftMs = ALLOWED_MS.atFirst;
  private sliceMs = 0;

  constructor(private readonly account: string) {}

  /** Returns a promise only if the work has to pause. Fails with MaskTooSlow. */
  run<Result>(work: Work<Result>): Result | Promise<Result> {
    const step = this.runSlice(work);
    return step.done ? step.value : this.runInTurns(work);
  }

  private async runInTurns<Result>(work: Work<Result>): Promise<Result> {
    for (;;) {
      await takeTurn(this.account);
      this.sliceMs = 0;
      const step = this.runSlice(work);
      if (step.done) return step.value;
    }
  }

  private runSlice<Result>(work: Work<Result>): IteratorResult<number, Result> {
    const startedAt = performance.now();
    for (;;) {
      const step = work.next();
      if (!step.done) this.leftMs += step.value * ALLOWED_MS.perCharacter;
      const spentMs = performance.now() - startedAt;
      if (!step.done && this.sliceMs + spentMs < SLICE_MS) continue;
      this.sliceMs += spentMs;
      this.leftMs -= Math.min(spentMs, MAX_COUNTED_MS);
      if (this.leftMs < 0) throw new MaskTooSlow();
      return step;
    }
  }
}
