import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { eventually } from '../support/servers.js';

const folders = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

/** A temporary folder that holds `files`: content by relative path. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'ostiary-examples-'));
  folders.push(folder);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

/** Runs one of the examples' scripts. */
export function launch(script, env, args = []) {
  return launchProgram(process.execPath, [resolve('examples', script), ...args], env);
}

/** Runs a program in a process group of its own, as a terminal would. */
export function launchProgram(program, args, env) {
  const child = spawn(program, args, {
    env: { PATH: process.env.PATH, ...env },
    detached: true,
  });
  const run = {
    child,
    output: '',
    /** Resolves once the program, and every process that shares its output, has ended. */
    ended: once(child, 'close').then(([code]) => ({ code, output: run.output })),
    printed: (pattern) =>
      eventually(() => {
        const match = pattern.exec(run.output);
        if (!match && child.exitCode !== null) throw new Error(`It exited:\n${run.output}`);
        return match;
      }, 100_000),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return run.ended;
    },
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (chunk) => (run.output += chunk));
  }
  return run;
}

export async function startService(env = {}) {
  const run = launch('service.mjs', { EXAMPLES_PORT: '0', ...env });
  const [, url] = await run.printed(/listening on (\S+)\n/);

  /** `input` is text, or an object to send as a data part. */
  function post(path, input, signal) {
    const part =
      typeof input === 'string' ? { kind: 'text', text: input } : { kind: 'data', data: input };
    const body = JSON.stringify({ message: { parts: [part] } });
    return fetch(url + path, { method: 'POST', body, signal });
  }

  async function ask(path, input) {
    const response = await post(path, input);
    const { parts = [], error } = await response.json();
    const [text, data] = [parts[0]?.text, parts[1]?.data];
    return { status: response.status, text, data, reason: error?.message };
  }

  return Object.assign(run, { url, post, ask });
}

/** What the service says when it refuses to start. */
export async function refusal(env) {
  const run = launch('service.mjs', { EXAMPLES_PORT: '0', ...env });
  run.child.stdout.once('data', () => run.stop());
  const { code, output } = await run.ended;
  expect(code).toBe(1);
  expect(output).not.toMatch(/^\s+at /m);
  return output;
}
