// How well and how quickly `find_tools` ranks. Only the halves that were not tuned on are asked.
import { parse } from 'csv-parse/sync';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { caller, millisecondsOf } from '../support/caller.mjs';
import { configured, runCommand } from '../support/gateway.mjs';
import { median, precisely, progress, whole } from '../support/report.mjs';
import { REQUESTS } from '../support/wrk.mjs';
import { fetchDescription } from './import.mjs';

const PATH = '/mcp?tools=search';
const LIMITS = { unmeteredPerSecond: 100_000 };
const TIMED_PASSES = 10;

const rowsOf = (path) => parse(readFileSync(path), { columns: true });
const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / numbers.length;

async function serve(stage, name, config) {
  const folder = configured({ ...stage.config, limits: LIMITS, ...config });
  if (config.services) runCommand(folder, ['sync']);
  const server = await stage.serve(name, folder);
  const target = { url: server.url, token: await stage.issuer.token('searcher', 'roomy') };
  const send = async (request) =>
    JSON.parse(await caller(target, { ...request, path: PATH, marker: '"tools"' })()).result;
  return {
    stop: () => server.stop(),
    list: () => send(REQUESTS.toolList()),
    async find(query) {
      const result = await send(REQUESTS.mcp2026({ name: 'find_tools', arguments: { query } }));
      return result.structuredContent.tools.map((tool) => tool.name);
    },
  };
}

/** Each query needs one tool, so its nDCG@5 follows from the place of the first that would do. */
async function qualityOf(gateway, queries) {
  const places = [];
  for (const { query, wanted } of queries) {
    places.push((await gateway.find(query)).findIndex((name) => wanted.includes(name)));
  }
  const ndcg = mean(places.map((place) => (place === -1 ? 0 : 1 / Math.log2(place + 2))));
  const share = (isGood) => `${whole(100 * mean(places.map(isGood).map(Number)))}%`;
  const [first, amongFive] = [share((place) => place === 0), share((place) => place >= 0)];
  return { ndcg, measured: ndcg.toFixed(3), compared: `${first} first, ${amongFive} in the five` };
}

async function onToolE(stage, folder) {
  const tools = Object.entries(JSON.parse(readFileSync(join(folder, 'dataset/plugin_des.json'))));
  const url = `${stage.skill.url}/small`;
  const skills = Object.fromEntries(tools.map(([id, description]) => [id, { url, description }]));
  const queries = rowsOf(join(folder, 'dataset/data/all_clean_data.csv'))
    .filter((_, index) => index % 2 === 1)
    .map(({ Query, Tool }) => ({ query: Query, wanted: [Tool] }));
  const gateway = await serve(stage, 'toole', { skills });
  const { ndcg, ...figures } = await qualityOf(gateway, queries);
  await gateway.stop();
  const name = `nDCG@5 on ToolE: ${tools.length} tools, ${whole(queries.length)} queries`;
  return [{ name, ...figures, target: '≥ 0.5', isMet: ndcg >= 0.5 }];
}

async function onGitHub(stage) {
  const idOf = (operation) => `github_${operation.replace('/', '_')}`;
  // A model wrote these queries, and chose the operations that answer each.
  const queries = rowsOf(new URL('../data/github-queries.csv', import.meta.url))
    .filter(({ half }) => half === 'held back')
    .map(({ query, operations }) => ({ query, wanted: operations.split(' ').map(idOf) }));
  const github = { openapi: fetchDescription(), url: `${stage.skill.url}/api`, include: ['*'] };
  const gateway = await serve(stage, 'github', { skills: undefined, services: { github } });
  const listBytes = JSON.stringify((await gateway.list()).tools).length;
  const firstMs = await millisecondsOf(() => gateway.find(queries[0].query));
  const { measured, compared } = await qualityOf(gateway, queries);
  const times = [];
  for (let pass = 0; pass < TIMED_PASSES; pass++) {
    for (const { query } of queries) times.push(await millisecondsOf(() => gateway.find(query)));
  }
  await gateway.stop();
  const p95 = times.toSorted((one, other) => one - other)[Math.floor(times.length * 0.95)];
  return [
    { name: `nDCG@5 on GitHub's operations: ${queries.length} queries`, measured, compared },
    {
      name: 'A search of them, over HTTP',
      measured: `${precisely(median(times))} ms`,
      compared: `p95 ${precisely(p95)} ms`,
      target: '< 10 ms',
      isMet: median(times) < 10,
    },
    { name: 'The first search, which builds the index', measured: `${whole(firstMs)} ms` },
    { name: 'The list of three tools', measured: `${whole(listBytes)} bytes` },
  ];
}

export async function toolSearch(stage, { toole }) {
  if (!toole) progress('skipping ToolE: pass --toole with a clone of HowieHwong/MetaTool');
  return [...(toole ? await onToolE(stage, toole) : []), ...(await onGitHub(stage))];
}
