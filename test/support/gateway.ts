import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { shellWord } from '../../src/contract/wording.js';
import { newCaller, newOperator, SECRET } from './callers.js';
import { bundled, seedEmbedded } from './prebuilt.js';
import { eventually, freePort } from './servers.js';
import { QUICK_START } from './jest/v8-flags.mjs';

export { newCaller, newOperator, SECRET };

export const EXECUTABLE = resolve('dist/cli/main.js');

// A command that is slow, as any may be on a busy machine, says how long it has taken.
export const withoutStatus = (stderr) => stderr.replace(/^.* \(\d+s\)\n/gm, '');

let bundle;

export const textParts = (content) => [{ kind: 'text', text: content }];

/** The params of a message/send. */
export function messageTo(skillId, fields = {}) {
  const message = { role: 'user', kind: 'message', messageId: randomUUID() };
  return { message: { ...message, parts: textParts('hello'), metadata: { skillId }, ...fields } };
}

async function request(url, caller, { headers, body, ...options }) {
  const isRaw = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
  const response = await fetch(url, {
    ...options,
    headers: {
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...(caller && { authorization: `Bearer ${caller.token}` }),
      ...headers,
    },
    body: isRaw ? body : JSON.stringify(body),
  });
  const raw = await response.text();
  const isJson = /[/+]json/.test(response.headers.get('content-type') ?? '');
  const parsed = isJson && raw ? JSON.parse(raw) : undefined;
  const { result, error } = parsed ?? {};
  return { status: response.status, headers: response.headers, raw, body: parsed, result, error };
}

/** Takes a new bundle through a start and a call. */
async function rehearse(program, env) {
  const config = {
    plans: { pro: { default: '1/day' } },
    skills: { down: { url: 'http://127.0.0.1:1' } },
  };
  const gateway = await Gateway.create(config, env, program);
  try {
    await gateway.serve();
    await gateway.send(await newCaller('pro'), 'down');
    await gateway.stop();
  } finally {
    await gateway.destroy();
  }
}

/**
 * The executable as a bundle, which starts in a third of the time. With TEST_UNBUNDLED=true it is
 * the one in dist/, as it is for users.
 */
async function quickExecutable() {
  if (process.env.TEST_UNBUNDLED === 'true') return EXECUTABLE;
  return (bundle ??= bundled(EXECUTABLE, QUICK_START, rehearse));
}

/** Variables for a program that starts the executable itself, so that it starts the quick one. */
export async function quickStartEnv() {
  const substitute = {
    executable: EXECUTABLE,
    bundle: await quickExecutable(),
    flags: QUICK_START,
  };
  return {
    NODE_OPTIONS: `--require="${resolve('test/support/bundle/substitute.cjs')}"`,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    TEST_SUBSTITUTE: JSON.stringify(substitute),
  };
}

/** The built executable, run as a process in a folder of its own. */
export class Gateway {
  log = '';

  /** `config` is an object, or the file's content. Pass DATABASE_URL in `env` for a server. */
  static async create(config, env = {}, program?) {
    const gateway = new Gateway();
    gateway.program = program ?? (await quickExecutable());
    gateway.folder = mkdtempSync(join(tmpdir(), 'ostiary-test-'));
    gateway.env = {
      PATH: process.env.PATH,
      NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
      PORT: String(await freePort()),
      OSTIARY_ADMIN_PORT: String(await freePort()),
      OSTIARY_SECRET: SECRET,
      ...env,
    };
    gateway.url = `http://127.0.0.1:${gateway.env.PORT}`;
    gateway.adminUrl = `http://127.0.0.1:${gateway.env.OSTIARY_ADMIN_PORT}`;
    if (config !== undefined) gateway.configure(config);
    return gateway;
  }

  static async start(config, env) {
    const gateway = await Gateway.create(config, env);
    return gateway.serve();
  }

  configure(config) {
    const isContent = typeof config === 'string' || config instanceof Uint8Array;
    writeFileSync(join(this.folder, 'ostiary.yaml'), isContent ? config : JSON.stringify(config));
  }

  /** The command line that runs it, for a shell. */
  commandLine(...args) {
    return [process.execPath, ...QUICK_START, this.program, ...args].map(shellWord).join(' ');
  }

  spawn(args, env = {}, stdio = 'pipe') {
    const options = { cwd: this.folder, env: { ...this.env, ...env }, stdio };
    // A test that sets Node's options may be watching which modules are loaded.
    const isWatched = options.env.NODE_OPTIONS ?? options.env.NODE_DEBUG;
    const program = isWatched ? EXECUTABLE : this.program;
    return spawn(process.execPath, [...QUICK_START, program, ...args], options);
  }

  async serve(args = ['serve']) {
    const { DATABASE_URL, OSTIARY_DATA_DIR = '.ostiary' } = this.env;
    if (!DATABASE_URL) await seedEmbedded(resolve(this.folder, OSTIARY_DATA_DIR));
    this.process = this.spawn(args);
    this.exited = once(this.process, 'close');
    for (const output of [this.process.stdout, this.process.stderr]) {
      output.setEncoding('utf8').on('data', (chunk) => (this.log += chunk));
    }
    await eventually(() => {
      if (this.process.exitCode !== null) throw new Error('it exited');
      return this.isReady();
    }, 100_000).catch((error) => {
      this.process.kill('SIGKILL');
      throw new Error(`The gateway did not start: ${error.message}\n${this.log}`);
    });
    return this;
  }

  async isReady() {
    const reply = await request(`${this.url}/readyz`, null, {}).catch(() => null);
    return reply?.status === 200;
  }

  /** Resolves to the exit code. */
  async stop(signal = 'SIGTERM') {
    this.process?.kill(signal);
    return (await this.exited)?.[0];
  }

  async destroy() {
    await this.stop('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  async cli(args, { env, input = '' } = {}) {
    const child = this.spawn(args, env);
    child.stdin.on('error', () => {}).end(input);
    const results = [text(child.stdout), text(child.stderr), once(child, 'close')];
    const [stdout, stderr, [code]] = await Promise.all(results);
    return { code, stdout, stderr: withoutStatus(stderr) };
  }

  get(path, options = {}) {
    return request(this.url + path, null, options);
  }

  post(caller, body, { path = '/api/v1/a2a', ...options } = {}) {
    return request(this.url + path, caller, { method: 'POST', body, ...options });
  }

  rpc(caller, method, params, options) {
    return this.post(caller, { jsonrpc: '2.0', id: 1, method, params }, options);
  }

  send(caller, skillId, fields) {
    return this.rpc(caller, 'message/send', messageTo(skillId, fields));
  }

  admin(operator, method, path, body, headers?) {
    return request(`${this.adminUrl}/admin/v1${path}`, operator, { method, body, headers });
  }
}
