// Uses the `ostiary` executable given as a new user would: init, token, serve, a call, the pages.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';

const executable = process.argv[2];
const START_MS = 120_000;

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1').unref();
  await once(server, 'listening');
  return server;
}

async function freePorts(count) {
  const servers = await Promise.all(Array.from({ length: count }, () => listen()));
  const ports = servers.map((server) => String(server.address().port));
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

async function fetchOk(url, options) {
  const response = await fetch(url, options);
  assert.equal(response.status, 200, `${url} answered ${response.status}.`);
  return response;
}

async function untilReady(gateway, url) {
  const deadline = Date.now() + START_MS;
  while (!(await fetchOk(`${url}/readyz`).catch(() => false))) {
    assert.ok(gateway.exitCode === null && Date.now() < deadline, 'The gateway did not start.');
    await sleep(100);
  }
}

async function callSkill(url, token) {
  const parts = [{ kind: 'text', text: 'hello' }];
  const message = { role: 'user', kind: 'message', messageId: 'first', parts };
  const response = await fetchOk(`${url}/api/v1/a2a`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'message/send', params: { message } }),
  });
  const { result, error } = await response.json();
  assert.deepEqual(error ?? result.artifacts[0].parts, [{ kind: 'text', text: 'HELLO' }]);
  return result.id;
}

async function openConsole(link, taskId) {
  const page = await (await fetchOk(link)).text();
  const assets = [...page.matchAll(/(?:src|href)="([^"]+\.(?:js|css))"/g)];
  assert.notEqual(assets.length, 0, "The console's page loads no script.");
  for (const [, path] of assets) {
    const asset = await fetchOk(new URL(path, link));
    assert.match(asset.headers.get('content-type'), /javascript|css/);
  }

  const headers = { authorization: `Bearer ${new URL(link).hash.replace('#token=', '')}` };
  const { items } = await (await fetchOk(new URL('/admin/v1/calls', link), { headers })).json();
  assert.equal(items[0].taskId, taskId);
}

async function openPortal(url) {
  const page = await (await fetchOk(`${url}/portal`)).text();
  assert.match(page, /<style>.{100}/s, "The portal's page has no stylesheet.");
}

const service = await listen(async (request, response) => {
  const { message } = await json(request);
  response.writeHead(200, { 'content-type': 'text/plain' });
  response.end(message.parts[0].text.toUpperCase());
});
const [PORT, OSTIARY_ADMIN_PORT] = await freePorts(2);
const url = `http://127.0.0.1:${PORT}`;
const cwd = mkdtempSync(join(tmpdir(), 'ostiary-first-call-'));
const options = { cwd, env: { PATH: process.env.PATH, PORT, OSTIARY_ADMIN_PORT } };
const ostiary = (...args) => execFileSync(executable, args, options).toString().trim();
process.on('exit', () => rmSync(cwd, { recursive: true, force: true, maxRetries: 5 }));

ostiary('init');
const file = join(cwd, 'ostiary.yaml');
const [, schema] = /^# yaml-language-server: \$schema=(\S+)/.exec(readFileSync(file, 'utf8'));
assert.ok(JSON.parse(readFileSync(new URL(schema, pathToFileURL(file)))).properties.plans);
const serviceUrl = `http://127.0.0.1:${service.address().port}/`;
writeFileSync(file, readFileSync(file, 'utf8').replace(/^( +url:) .*/m, `$1 ${serviceUrl}`));
const token = ostiary('token', '--account', 'acme', '--plan', 'pro');

const gateway = spawn(executable, ['serve'], { ...options, stdio: 'inherit' });
const exited = once(gateway, 'exit');
try {
  await untilReady(gateway, url);
  const taskId = await callSkill(url, token);
  await openConsole(ostiary('console'), taskId);
  await openPortal(url);
} finally {
  gateway.kill();
  await exited;
}
assert.equal(gateway.exitCode, 0);
console.log('init, token, serve, a call, the console and the portal all work.');
