import { randomBytes } from 'node:crypto';
import { caller, timeCalls } from '../support/caller.mjs';
import { dataOf, startEchoes } from '../support/echo.mjs';
import { chosen, precisely, progress, whole } from '../support/report.mjs';
import { peakMegabytes } from '../support/usage.mjs';
import { REQUESTS, rpc, TEXT } from '../support/wrk.mjs';

const CITIES = ['Zürich', 'Kraków', '東京', 'Αθήνα', 'São Paulo', 'Київ', 'القاهرة'];
const CALLERS = 20;
// Garbage collection makes a large call's time vary by about this much.
const MOST_GROWTH = 12;
const MOST_TIMES_DIRECT = 3;

function rowsOf(length) {
  const rows = Array.from({ length }, (_, id) => ({
    id,
    price: ((id * 7919) % 100_000) / 100,
    share: Math.sin(id),
    city: CITIES[id % CITIES.length],
  }));
  return dataOf({ rows }, `"id":${length - 1},`);
}

function fileOf(kilobytes) {
  const [bytes, mimeType] = [randomBytes(kilobytes * 1000).toString('base64'), 'image/png'];
  return {
    ...dataOf({ type: 'image', data: bytes, mimeType }, bytes.slice(-40)),
    part: { kind: 'file', file: { bytes, mimeType } },
    v1Part: { raw: bytes, mediaType: mimeType },
  };
}

const overA2a = (skill, contentOf) => (echoes, gateway, size) =>
  echoes.calls(gateway, skill, contentOf(size));

const overMcp = (name, contentOf) => (echoes, gateway, size) => {
  const content = contentOf(size);
  const request = REQUESTS.mcp2026({ name, arguments: content.input });
  return {
    through: caller(gateway, { ...request, marker: content.marker }),
    direct: echoes.direct[name](content),
  };
};

function stream(echoes, gateway, pieces) {
  const content = dataOf({ pieces }, 'word');
  const request = REQUESTS.base('pieces', [content.part]);
  const body = request.body.replace('message/send', 'message/stream');
  return { through: caller(gateway, { ...request, body }), direct: echoes.direct.pieces(content) };
}

async function getTask(echoes, gateway, size) {
  const { result } = JSON.parse(await echoes.calls(gateway, 'http', rowsOf(size)).through());
  const body = rpc('tasks/get', { id: result.id });
  return { through: caller(gateway, { ...REQUESTS.base(), body }) };
}

async function listTasks(echoes, gateway, tasks) {
  const { through: send } = echoes.calls(gateway, 'http', dataOf({ text: TEXT }));
  for (let made = 0; made < tasks; made += CALLERS) {
    await Promise.all(Array.from({ length: CALLERS }, send));
  }
  const body = rpc('ListTasks', { pageSize: 50, includeArtifacts: true });
  return { through: caller(gateway, { ...REQUESTS.v1(), body }) };
}

function listTools(_echoes, gateway) {
  async function through(cursor) {
    const page = await caller(gateway, REQUESTS.toolList(cursor))();
    const next = /"nextCursor":"([\w-]+)"/.exec(page.subarray(-500))?.[1];
    if (next) await through(next);
  }
  return { through };
}

const rows = (name, prepare) => ({ name: `Rows, ${name}`, size: 1000, unit: 'rows', prepare });
const file = (name, prepare) => ({ name: `A file, ${name}`, size: 500, unit: 'KB', prepare });

const CASES = [
  rows('to and from an http skill', overA2a('http', rowsOf)),
  rows('an imported operation', overA2a('imported_echo0', rowsOf)),
  rows('an A2A agent', overA2a('a2a', rowsOf)),
  rows('a stdio tool', overA2a('stdio_echo', rowsOf)),
  rows('a rest skill, called over MCP', overMcp('rest', rowsOf)),
  rows('an MCP tool, called over MCP', overMcp('mcp', rowsOf)),
  rows('read with tasks/get', getTask),
  file('to and from an http skill', overA2a('http', fileOf)),
  file('an A2A agent', overA2a('a2a', fileOf)),
  file('an MCP tool, called over MCP', overMcp('mcp', fileOf)),
  { name: 'A stream', size: 1000, unit: 'pieces', prepare: stream },
  { name: 'A page of ListTasks', size: 500, unit: 'tasks', prepare: listTasks },
  { name: 'tools/list', size: 120, unit: 'tools', prepare: listTools },
];

/** Each job at its usual size and at ten times that, on a new gateway so that its memory shows. */
export async function sizes(stage, options) {
  const echoes = await startEchoes(stage);

  async function measure({ name, unit, prepare }, size) {
    progress(`${name}: ${whole(size)} ${unit}`);
    const token = await stage.issuer.token(`${name} ${size}`, 'roomy');
    const folder = echoes.folder(unit === 'tools' ? size : 1);
    const gateway = { ...(await stage.serve(stage.postgres.url, folder)), token };
    const calls = await prepare(echoes, gateway, size);
    await timeCalls(gateway, calls, options.seconds / 3);
    const times = await timeCalls(gateway, calls, options.seconds / 3);
    const peak = peakMegabytes(gateway.pid);
    await gateway.stop();
    const { ms, cpuMs, directMs } = times;
    return {
      ms,
      directMs,
      name: `${name}: ${whole(size)} ${unit}`,
      measured: `${precisely(ms)} ms; ${precisely(cpuMs)} ms of CPU; ${whole(peak)} MB`,
      compared: directMs && `${precisely(ms / directMs)}× the ${precisely(directMs)} ms directly`,
    };
  }

  const results = [];
  for (const job of chosen(CASES, options)) {
    const usual = await measure(job, job.size * options.scale);
    const large = await measure(job, job.size * options.scale * 10);
    const target = `≤ ${MOST_GROWTH}× the time, and ≤ ${MOST_TIMES_DIRECT}× directly`;
    const isNearDirect = !large.directMs || large.ms <= large.directMs * MOST_TIMES_DIRECT;
    const isMet = large.ms <= usual.ms * MOST_GROWTH && isNearDirect;
    results.push(usual, { ...large, target, isMet });
  }
  return results;
}
