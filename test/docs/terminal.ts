import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/servers.js';

/** One bash session, which keeps its variables and background jobs, and ends at the first error. */
export class Terminal {
  output = '';

  constructor(env) {
    this.script = join(env.HOME, 'commands.sh');
    // It leads a process group, so that `close` can end the programs that it has started.
    this.shell = spawn('bash', [], { env, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
    this.exited = once(this.shell, 'exit');
    this.shell.stdout.setEncoding('utf8').on('data', (chunk) => (this.output += chunk));
    this.shell.stdin.on('error', () => {});
    this.shell.stdin.write('exec 2>&1; set -e -o pipefail; shopt -s expand_aliases\n');
  }

  /** Resolves to what the commands printed, on stdout and stderr. */
  async run(commands) {
    const endMark = randomUUID();
    this.output = '';
    writeFileSync(this.script, commands);
    this.shell.stdin.write(`source '${this.script}' < /dev/null; echo ${endMark}\n`);
    await eventually(() => {
      if (this.shell.exitCode !== null) throw new Error(`Failed:\n${commands}\n${this.output}`);
      return this.output.includes(endMark);
    }, 110_000);
    return this.output.split(endMark)[0];
  }

  async close() {
    try {
      process.kill(-this.shell.pid, 'SIGKILL');
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
    await this.exited;
  }
}
