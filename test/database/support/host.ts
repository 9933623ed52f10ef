import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { QUICK_START } from '../../support/jest/v8-flags.mjs';

const hosts = new Set();

/** Call in `afterEach`. */
export async function killHosts() {
  await Promise.all([...hosts].map((host) => host.kill()));
  hosts.clear();
}

/** A Database in another process, which leads a process group of its own. */
export class Host {
  log = '';
  nextId = 0;
  answers = new Map();

  constructor(settings, { execArgv = [], env = {} } = {}) {
    const options = { execArgv: [...QUICK_START, ...execArgv], env, silent: true, detached: true };
    this.process = fork(join(__dirname, 'host.mjs'), [JSON.stringify(settings)], options);
    this.process.stderr.setEncoding('utf8').on('data', (chunk) => (this.log += chunk));
    this.process.on('message', (answer) => this.answers.get(answer.id)?.(answer));
    const ends = [once(this.process, 'exit'), once(this.process.stderr, 'close')];
    this.exitCode = Promise.all(ends).then(([[code]]) => code);
    hosts.add(this);
  }

  static async start(settings, options) {
    const host = new Host(settings, options);
    const [{ socketFolder }] = await host.unlessExited(once(host.process, 'message'));
    return Object.assign(host, { socketFolder });
  }

  unlessExited(promise) {
    const exit = this.exitCode.then(() => Promise.reject(new Error(`Exited: ${this.log}`)));
    return Promise.race([promise, exit]);
  }

  async query(sql, values) {
    const id = this.nextId++;
    const answer = new Promise((resolve) => this.answers.set(id, resolve));
    this.process.send({ id, sql, values }, () => {});
    const { rows, error } = await this.unlessExited(answer);
    if (error) throw new Error(error);
    return rows;
  }

  /** Closes the Database, and resolves to the exit code once nothing keeps the process alive. */
  close() {
    this.process.send({});
    return this.exitCode;
  }

  kill() {
    this.process.kill('SIGKILL');
    return this.exitCode;
  }
}
