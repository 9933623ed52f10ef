import { execFile, spawn, spawnSync } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { eventually, freePort } from '../support/servers.js';

export const KUBERNETES = {
  name: 'Helm, kube-apiserver or etcd',
  isInstalled: ['helm', 'kube-apiserver', 'etcd'].every(
    (name) => spawnSync('sh', ['-c', `command -v ${name}`]).status === 0,
  ),
  howToGet:
    'Run `micromamba create -p DIR -c conda-forge kubernetes-helm kubernetes-server etcd`, ' +
    'and add DIR/bin to PATH.',
};

/**
 * A Kubernetes API server on loopback. It has no nodes or controllers, so no pod runs. Each program
 * gets an empty environment and a home of its own, and so cannot find the user's clusters.
 */
export class Cluster {
  children = [];
  log = '';
  token = randomUUID();

  async start() {
    this.folder = mkdtempSync(join(tmpdir(), 'ostiary-cluster-'));
    this.env = { PATH: process.env.PATH, HOME: this.folder };
    const [clients, peers] = [await freePort(), await freePort()].map(
      (port) => `http://127.0.0.1:${port}`,
    );
    this.launch('etcd', {
      'data-dir': 'etcd',
      'listen-client-urls': clients,
      'advertise-client-urls': clients,
      'listen-peer-urls': peers,
      'initial-advertise-peer-urls': peers,
      'initial-cluster': `default=${peers}`,
    });

    const port = await freePort();
    this.url = `https://127.0.0.1:${port}`;
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const key = this.write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
    this.launch('kube-apiserver', {
      'etcd-servers': clients,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'secure-port': port,
      // The reconciler refuses a loopback address.
      'endpoint-reconciler-type': 'none',
      'cert-dir': this.folder,
      'anonymous-auth': false,
      'token-auth-file': this.write('tokens.csv', `${this.token},tester,1,system:masters`),
      'service-account-issuer': this.url,
      'service-account-key-file': key,
      'service-account-signing-key-file': key,
      'service-cluster-ip-range': '10.0.0.0/24',
      // No controller is there to make the default service account.
      'disable-admission-plugins': 'ServiceAccount',
    });

    this.certificate = join(this.folder, 'apiserver.crt');
    const kubeconfig = {
      clusters: [
        { name: 'test', cluster: { server: this.url, 'certificate-authority': this.certificate } },
      ],
      users: [{ name: 'test', user: { token: this.token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    };
    this.env.KUBECONFIG = this.write('kubeconfig', JSON.stringify(kubeconfig));
    await eventually(async () => {
      if (this.children.some(({ child }) => child.exitCode !== null)) throw new Error('it exited');
      return (await this.api('GET', '/readyz').catch(() => null))?.status === 200;
    }, 180_000).catch((error) => {
      throw new Error(`The API server did not start: ${error.message}\n${this.log.slice(-3000)}`);
    });
  }

  /** Returns the file's path. */
  write(name, content) {
    const path = join(this.folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  launch(program, flags) {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const stdio = ['ignore', 'ignore', 'pipe'];
    const child = spawn(program, args, { cwd: this.folder, env: this.env, stdio });
    child.stderr.on('data', (chunk) => (this.log += chunk));
    this.children.push({ child, exited: once(child, 'exit') });
  }

  async api(method, path, body?) {
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'application/json' };
    const sent = request(this.url + path, { method, headers, ca: readFileSync(this.certificate) });
    const [response] = await once(sent.end(JSON.stringify(body)), 'response');
    const raw = await text(response);
    const isJson = response.headers['content-type'] === 'application/json';
    return { status: response.statusCode, body: isJson ? JSON.parse(raw) : raw };
  }

  /** Resolves to its output, or rejects with its error. */
  async helm(...args) {
    const options = { env: this.env, maxBuffer: 2 ** 24 };
    return (await promisify(execFile)('helm', args, options)).stdout;
  }

  async destroy() {
    for (const { child } of this.children) child.kill('SIGKILL');
    await Promise.all(this.children.map(({ exited }) => exited));
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
  }
}
