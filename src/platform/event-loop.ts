let turnEnd: Promise<void> | undefined;

/**
 * Resolves once every socket that is ready has been read. The requests that wait for it then run
 * each later step together, which is faster, as that step's code stays in the processor's cache.
 */
export function endOfTurn(): Promise<void> {
  return (turnEnd ??= new Promise((resolve) => {
    setImmediate(() => {
      turnEnd = undefined;
      resolve();
    });
  }));
}
