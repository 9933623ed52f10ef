// A service's `command`, as a running process that cannot outlive the gateway.

import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import type { Pieces } from '../../../platform/json/pieces.js';
import type { ServiceConfig } from '../../../catalog/file/skill-schema.js';
import { SkillFailure } from '../../failure.js';
import { NoiseThrottle } from './noise-throttle.js';

const STDERR_BYTES = 2000;

// Waits for its input to close, as it does even if the gateway is killed outright, and then ends
// the process group $1: with 0.3 s to leave by itself, and a second after SIGTERM. The group has
// what a launcher such as npx started, too.
const WATCHER = `read -r _
for signal in 0 0 0 TERM 0 0 0 0 0 0 0 0 0 KILL; do kill -$signal -$1 || exit; sleep 0.1; done`;

export class ServerProcess {
  /** Resolves, with how it ended, once it and all that it started are gone. */
  readonly gone: Promise<SkillFailure>;
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly lifeline?: NodeJS.WritableStream;
  private stderr = Buffer.alloc(0);

  /** `onExit` is called as soon as it can take no more input. */
  constructor({ command = [], env, folder }: ServiceConfig, onExit: () => void) {
    const [program = '', ...args] = command;
    const { PATH, HOME } = process.env;
    const child = spawn(program, args, {
      cwd: folder,
      env: { PATH, HOME, ...env },
      detached: true,
    });
    this.child = child;
    const exited = new Promise<string>((resolve) => {
      child.on('error', ({ code }: NodeJS.ErrnoException) => {
        resolve(`the command ${program} cannot be started: ${code}`);
      });
      child.on('exit', (code, signal) => {
        resolve(signal ? `the server was ended by ${signal}` : `the server exited with ${code}`);
      });
    });
    void exited.then(onExit);
    let watched: Promise<unknown> = exited;
    if (child.pid !== undefined) {
      child.stdin.on('error', onExit);
      child.stdout.on('end', onExit);
      const noise = new NoiseThrottle(child.stderr);
      child.stderr.on('data', (chunk: Buffer) => {
        noise.count(chunk.length);
        this.stderr = Buffer.concat([this.stderr, chunk.subarray(-STDERR_BYTES)]);
        this.stderr = this.stderr.subarray(-STDERR_BYTES);
      });
      // In a group of its own, so that a signal to the gateway's group does not end it first.
      const watcher = spawn('/bin/sh', ['-c', WATCHER, 'ostiary-watcher', `${child.pid}`], {
        env: { PATH: `/usr/bin:/bin:${PATH}` },
        stdio: ['pipe', 'ignore', 'ignore'],
        detached: true,
      });
      this.lifeline = watcher.stdin?.on('error', () => {});
      watched = new Promise((resolve) => watcher.on('error', resolve).on('exit', resolve));
      // A server whose watcher could not start, or was killed, must not run on unwatched.
      void watched.then(() => child.kill('SIGKILL'));
    }
    this.gone = Promise.all([exited, watched]).then(([how]) => new SkillFailure(how));
  }

  /** Missing if the process could not be started. */
  get stdout(): ChildProcessWithoutNullStreams['stdout'] | undefined {
    return this.child.stdout;
  }

  /** The tail of its stderr, which may quote content. */
  get stderrTail(): string {
    return this.stderr.toString();
  }

  get isBackedUp(): boolean {
    return this.child.stdin?.writableNeedDrain;
  }

  writeLine(line: string | Pieces): void {
    const { stdin } = this.child;
    const chunks = typeof line === 'string' ? [`${line}\n`] : [...line.buffers, '\n'];
    if (stdin?.writable) for (const chunk of chunks) stdin.write(chunk);
  }

  end(): void {
    this.child.stdin?.destroy();
    this.lifeline?.end();
  }

  /** A process that left the group could keep these open for ever. */
  closeOutput(): void {
    this.child.stdout?.destroy();
    this.child.stderr?.destroy();
  }
}
