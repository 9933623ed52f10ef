import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { freePort, startServer, tempFolder } from './processes.mjs';

const DEBIAN = '/usr/lib/postgresql';

function program(name) {
  const [newest] = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  return newest ? join(DEBIAN, newest, 'bin', name) : name;
}

// PostgreSQL refuses to run as root.
function serverUser() {
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return process.getuid() === 0 ? { uid: id('-u'), gid: id('-g') } : {};
}

export async function query(connectionString, sql, values) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  try {
    return (await client.query(sql, values)).rows;
  } finally {
    await client.end();
  }
}

/** A new server on loopback with default settings, fsync among them, apart from `settings`. */
export async function startPostgres(settings = {}) {
  const user = serverUser();
  const cwd = tempFolder();
  if (user.uid) chownSync(cwd, user.uid, user.gid);
  const options = { ...user, cwd, stdio: 'ignore' };
  const flags = '-D data -U bench -E UTF8 -A trust --no-locale --no-sync';
  execFileSync(program('initdb'), flags.split(' '), options);

  const port = await freePort();
  const urlOf = (database) => `postgres://bench@127.0.0.1:${port}/${database}`;
  const all = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '', ...settings };
  const args = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  const server = await startServer(program('postgres'), ['-D', 'data', ...args], {
    ...options,
    quit: 'SIGQUIT',
    isReady: () => query(urlOf('postgres'), 'SELECT 1'),
  });

  async function createDatabase(name) {
    await query(urlOf('postgres'), `CREATE DATABASE ${name}`);
    return urlOf(name);
  }
  return { ...server, url: await createDatabase('ostiary'), createDatabase };
}
