import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parse } from 'yaml';
import { Gateway, SECRET } from '../support/gateway.js';
import { PASSWORD } from '../support/postgres.js';
import { eventually, freePort } from '../support/servers.js';

export const nginx = ['nginx', '/usr/sbin/nginx'].find(
  (name) => spawnSync(name, ['-v']).status === 0,
);

export const NGINX = {
  name: 'nginx',
  isInstalled: nginx !== undefined,
  howToGet: 'Get it with `apt install nginx-light` or `brew install nginx`.',
};

export const { services } = parse(readFileSync('docker-compose.yml', 'utf8'), { merge: true });
export const REPLICAS = ['gateway-1', 'gateway-2'];

/** The file or folder in the checkout that a service mounts. */
export const mountOf = (name) => resolve(services[name].volumes[0].split(':')[0]);

const answers = (url) =>
  fetch(url).then(
    ({ ok }) => ok,
    () => false,
  );

/**
 * The services of docker-compose.yml as plain processes, with its variables and mounted files.
 * Only addresses and paths differ: each container's port is a port on loopback.
 */
export class Deployment {
  replicas = [];
  children = [];
  replacements = new Map();

  async start(postgres) {
    this.folder = mkdtempSync(join(tmpdir(), 'ostiary-compose-'));
    // Started as root, nginx runs its workers as another user.
    chmodSync(this.folder, 0o755);
    const port = await freePort();
    this.url = `http://127.0.0.1:${port}`;
    this.replacements.set('listen 8080', `listen 127.0.0.1:${port}`);
    this.replacements.set('postgres:5432', `127.0.0.1:${postgres.port}`);
    await this.startExamples();
    await Promise.all(REPLICAS.map((name, index) => this.startReplica(name, index)));
    await this.startProxy();
    return this;
  }

  localised(text) {
    for (const [from, to] of this.replacements) text = text.replaceAll(from, to);
    return text;
  }

  launch(command, args, options) {
    const child = spawn(command, args, options);
    this.children.push({ child, exited: once(child, 'exit') });
    return child;
  }

  async startExamples() {
    const port = await freePort();
    this.replacements.set('examples:9001', `127.0.0.1:${port}`);
    const options = {
      env: { EXAMPLES_PORT: String(port) },
      stdio: ['ignore', 'ignore', 'inherit'],
    };
    this.examples = this.launch(process.execPath, ['examples/service.mjs'], options);
    await eventually(() => answers(`http://127.0.0.1:${port}/healthz`), 60_000);
  }

  async startReplica(name, index) {
    const dotEnv = { POSTGRES_PASSWORD: PASSWORD, OSTIARY_SECRET: SECRET, PUBLIC_URL: this.url };
    const variables = Object.entries(services[name].environment).map(([key, value]) => [
      key,
      this.localised(value.replace(/\$\{(\w+).*?\}/, (_whole, variable) => dotEnv[variable])),
    ]);
    const replica = await Gateway.create(undefined, {
      ...Object.fromEntries(variables),
      OSTIARY_ADMIN_HOST: '127.0.0.1',
      OSTIARY_CONFIG: join(mountOf(name), 'ostiary.yaml'),
    });
    this.replicas[index] = replica;
    this.replacements.set(`${name}:8080`, new URL(replica.url).host);
    await replica.serve();
  }

  async startProxy() {
    const file = join(this.folder, 'nginx.conf');
    const written = readFileSync(mountOf('proxy'), 'utf8');
    writeFileSync(file, this.localised(written.replaceAll('/tmp/', `${this.folder}/`)));
    // nginx opens /dev/stdout by name, which works on a file but not on Node's pipes.
    const logs = ['access.log', 'error.log'].map((name) => openSync(join(this.folder, name), 'a'));
    this.launch(nginx, ['-c', file, '-e', 'stderr', '-g', 'daemon off;'], {
      stdio: ['ignore', ...logs],
    });
    await eventually(() => answers(`${this.url}/readyz`)).catch(() => {
      throw new Error(`nginx did not start:\n${this.read('error.log')}`);
    });
    this.front = Object.assign(new Gateway(), { url: this.url });
  }

  read(log) {
    return readFileSync(join(this.folder, log), 'utf8');
  }

  async destroy() {
    await Promise.all(this.replicas.map((replica) => replica.destroy()));
    this.examples?.kill('SIGKILL');
    for (const { child } of this.children) child.kill();
    await Promise.all(this.children.map(({ exited }) => exited));
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
  }
}
