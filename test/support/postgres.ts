import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { prebuilt } from './prebuilt.js';
import { eventually, freePort } from './servers.js';

const run = promisify(execFile);

export const PASSWORD = 'only-the-tests-know-this';

function newestFirst(parent, prefix) {
  const names = existsSync(parent) ? readdirSync(parent) : [];
  return names
    .filter((name) => name.startsWith(prefix))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
    .map((name) => join(parent, name, 'bin'));
}

function isUsable(folder) {
  if (!['postgres', 'initdb'].every((name) => existsSync(join(folder, name)))) return false;
  const version = execFileSync(join(folder, 'postgres'), ['--version'], { encoding: 'utf8' });
  return Number(/\d+/.exec(version)[0]) >= 15;
}

/** The folder that holds postgres, initdb, pg_dump and so on, if there is one. */
export const POSTGRES_BIN = [
  ...process.env.PATH.split(delimiter),
  ...newestFirst('/usr/lib/postgresql', ''),
  ...newestFirst('/usr', 'pgsql-'),
  ...newestFirst('/opt/homebrew/opt', 'postgresql'),
  ...newestFirst('/usr/local/opt', 'postgresql'),
].find(isUsable);

export const POSTGRES = {
  name: 'PostgreSQL 15 or later',
  isInstalled: POSTGRES_BIN !== undefined,
  howToGet: 'Get it with `apt install postgresql` or `brew install postgresql@17`.',
};

// PostgreSQL refuses to run as root.
function serverUser() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** Runs one statement on a connection of its own, and resolves to the rows. */
export async function queryOnce(connectionString, sql, values) {
  const client = new pg.Client({ connectionString });
  await client.on('error', () => {}).connect();
  try {
    return (await client.query(sql, values)).rows;
  } finally {
    await client.end();
  }
}

function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** A real PostgreSQL server on loopback, in a temporary folder. */
export class Postgres {
  log = '';
  databases = 0;

  /** `settings` are added to the server's, such as `{ max_connections: 20 }`. */
  static async start(settings) {
    return new Postgres().start(settings);
  }

  /** With `primary`, it starts as a streaming standby of that server. */
  async start(settings = {}, primary?) {
    const user = serverUser();
    this.folder = mkdtempSync(join(tmpdir(), 'ostiary-postgres-'));
    if (user.uid) chownSync(this.folder, user.uid, user.gid);
    this.options = { ...user, cwd: this.folder, env: { LC_ALL: 'C' } };
    this.port = await freePort();
    this.settings = {
      port: this.port,
      listen_addresses: '127.0.0.1',
      unix_socket_directories: '',
      shared_buffers: '32MB',
      // A crash would leave the default kind of segment behind, outside the folder.
      dynamic_shared_memory_type: 'mmap',
      // Tests crash the server and never the machine, so nothing written can be lost.
      fsync: 'off',
      // It comes when it likes, changes query plans, and takes locks that a bare batch gives up on.
      autovacuum: 'off',
      // Far from UTC, so that whatever depends on the server's zone fails.
      TimeZone: 'Pacific/Kiritimati',
      ...settings,
    };

    await (primary ? this.copyFrom(primary) : this.initialise());
    await this.restart();
    return this;
  }

  async initialise() {
    const [initdb, data] = [join(POSTGRES_BIN, 'initdb'), join(this.folder, 'data')];
    // With SCRAM, each connection would take milliseconds of hashing.
    const flags = '-D data -U ostiary -E UTF8 -A md5 --pwfile password --no-sync --no-locale';
    const inputs = [initdb, statSync(initdb).ctimeMs, flags, PASSWORD];
    const empty = await prebuilt('server', inputs, async (folder) => {
      // Made here, since the server's user may be unable to reach the checkout.
      writeFileSync(join(this.folder, 'password'), PASSWORD, { mode: 0o644 });
      await run(initdb, flags.split(' '), this.options);
      cpSync(data, folder, { recursive: true });
    });
    if (!existsSync(data)) cpSync(empty, data, { recursive: true });
    chmodSync(data, 0o700);
    const { uid, gid } = this.options;
    if (uid) await run('chown', ['-R', `${uid}:${gid}`, data]);
  }

  /** Copies the stopped server's files, since not every installation has pg_basebackup. */
  async copyFrom(primary) {
    await primary.stop();
    await run('cp', ['-Rp', join(primary.folder, 'data'), 'data'], { cwd: this.folder });
    writeFileSync(join(this.folder, 'data', 'standby.signal'), '', { mode: 0o644 });
    this.settings.primary_conninfo = primary.urlOf('postgres');
    await primary.restart();
  }

  urlOf(database) {
    return `postgres://ostiary:${PASSWORD}@127.0.0.1:${this.port}/${database}`;
  }

  /** Resolves to the URL of a new, empty database. `clauses` follow CREATE DATABASE name. */
  async createDatabase(clauses = '') {
    const name = `test_${++this.databases}`;
    await queryOnce(this.urlOf('postgres'), `CREATE DATABASE ${name} ${clauses}`);
    return this.urlOf(name);
  }

  /** Starts the server on its old port and data, stopping it cleanly first if it runs. */
  async restart() {
    await this.stop();
    // Until the last process of a crashed server has gone, a new one refuses to start.
    await eventually(async () => {
      if (!this.isRunning) this.launch();
      return queryOnce(this.urlOf('postgres'), 'SELECT 1').catch(() => false);
    }, 60_000).catch(() => {
      throw new Error(`PostgreSQL did not start:\n${this.log.slice(-2000)}`);
    });
  }

  get isRunning() {
    return this.process?.exitCode === null && this.process.signalCode === null;
  }

  launch() {
    const flags = Object.entries(this.settings).map(([key, value]) => `--${key}=${value}`);
    this.process = spawn(join(POSTGRES_BIN, 'postgres'), ['-D', 'data', ...flags], {
      ...this.options,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    this.process.stderr.setEncoding('utf8').on('data', (chunk) => (this.log += chunk));
    this.exited = once(this.process, 'close');
  }

  // Each backend leads a process group of its own, so they are found by their parent.
  signalAll(name) {
    if (!this.isRunning) return;
    // Stopped first, so that it starts no backend that the list would miss.
    signal(this.process.pid, 'SIGSTOP');
    const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' });
    for (const line of table.trim().split('\n')) {
      const [pid, parent] = line.trim().split(/\s+/).map(Number);
      if (parent === this.process.pid) signal(pid, name);
    }
    signal(this.process.pid, name);
  }

  /** Leaves every connection open and unanswered. */
  freeze() {
    this.signalAll('SIGSTOP');
  }

  thaw() {
    this.signalAll('SIGCONT');
  }

  /** `kill -9` for each of the server's processes. */
  async crash() {
    this.signalAll('SIGKILL');
    await this.exited;
  }

  /** Shuts down in good order: `SIGINT` is PostgreSQL's fast mode, and `SIGQUIT` its immediate. */
  async stop(mode = 'SIGINT') {
    this.thaw();
    this.process?.kill(mode);
    await this.exited;
  }

  async destroy() {
    await this.stop('SIGQUIT');
    if (this.folder) rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
