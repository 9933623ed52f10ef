import { fork } from 'node:child_process';
import { once } from 'node:events';

const STOP_WITH_PARENT = new URL('stop-with-parent.mjs', import.meta.url).href;

/** Processes that live and end together. */
export class Children {
  /** @type {{ child: import('node:child_process').ChildProcess, exited: Promise<unknown> }[]} */
  #started = [];
  #ending = new AbortController();

  /** Aborts when it is time to stop. */
  ending = this.#ending.signal;

  /** @type {string | undefined} The first thing that went wrong, as a sentence. */
  failure;

  /**
   * @param {string} name
   * @param {string | URL} script
   * @param {string[]} args
   * @param {NodeJS.ProcessEnv} env
   */
  start(name, script, args, env) {
    this.ending.throwIfAborted();
    const child = fork(script, args, {
      env,
      execArgv: ['--import', STOP_WITH_PARENT],
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
      // Out of reach of the terminal's Ctrl-C, which would stop them all at once.
      detached: process.platform !== 'win32',
    });
    const exited = once(child, 'exit').then(([code, signal]) => {
      const wasAsked = this.ending.aborted && (code === 0 || signal === 'SIGTERM');
      if (!wasAsked) this.failure ??= `${name} stopped (${signal ?? `exit code ${code}`}).`;
      this.end();
    });
    this.#started.push({ child, exited });
    return child;
  }

  end() {
    this.#ending.abort();
  }

  /** Stops the last one first and waits for it, so that the gateway drains while its skills run. */
  async stop() {
    this.end();
    for (const { child, exited } of this.#started.toReversed()) {
      child.kill('SIGTERM');
      await exited;
    }
  }

  kill() {
    for (const { child } of this.#started) child.kill('SIGKILL');
  }
}
