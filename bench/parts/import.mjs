import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { signOperatorToken } from '../../dist/identity/tokens/local-tokens.js';
import { millisecondsOf } from '../support/caller.mjs';
import { configured, runCommand, serveFrom } from '../support/gateway.mjs';
import { compare, WARM_UP_CALLS } from '../support/measure.mjs';
import { tempFolder } from '../support/processes.mjs';
import { median, progress, whole, withSpread } from '../support/report.mjs';
import { peakMegabytes } from '../support/usage.mjs';
import { REQUESTS } from '../support/wrk.mjs';

// It unpacks to 400 MB, so it is no dependency: only the parts that need it fetch it, for one file.
const PACKAGE = '@octokit/openapi@24.0.0';
const FILE = 'package/generated/api.github.com.json';
const ISSUE = { owner: 'acme', repo: 'desk', body: { title: 'When is Easter?', labels: ['date'] } };

export function fetchDescription() {
  progress(`fetching ${PACKAGE}`);
  const cwd = tempFolder();
  const archive = execFileSync('npm', ['pack', '--silent', PACKAGE], { cwd, encoding: 'utf8' });
  execFileSync('tar', ['-xzf', archive.trim(), FILE], { cwd });
  return join(cwd, FILE);
}

async function reload({ adminUrl, secret }) {
  const token = await signOperatorToken(secret, { name: 'bench', role: 'admin' }, 60_000);
  const headers = { authorization: `Bearer ${token}` };
  const reply = await fetch(`${adminUrl}/admin/v1/reload`, { method: 'POST', headers });
  if (!reply.ok) throw new Error(`The reload failed: ${await reply.text()}`);
}

/** Syncs, starts and reloads a gateway in each round, and leaves the last one running. */
async function measureSetUp(stage, name, service, rounds) {
  const databaseUrl = await stage.postgres.createDatabase(name);
  const config = { ...stage.config, skills: undefined, services: { github: service } };
  const times = { sync: [], start: [], reload: [] };
  let server;
  // The first round also migrates the database, and does not count.
  for (let round = 0; round <= rounds; round++) {
    await server?.stop();
    const folder = configured(config);
    const sync = await millisecondsOf(() => runCommand(folder, ['sync']));
    const start = await millisecondsOf(async () => {
      server = await serveFrom(folder, { databaseUrl });
    });
    // Every skill changes, so that a reload can keep none.
    configured({ ...config, services: { github: { ...service, timeout: '59s' } } }, folder);
    const reloaded = await millisecondsOf(() => reload(server));
    if (round === 0) continue;
    times.sync.push(sync);
    times.start.push(start);
    times.reload.push(reloaded);
  }
  const lock = JSON.parse(readFileSync(join(server.folder, 'ostiary.lock.json'), 'utf8'));
  const skills = lock.services.github.definitions.length;
  return { server: { ...server, databaseUrl }, times, skills };
}

/** GitHub's REST API, imported whole, against one of its operations. nginx stands in for it. */
export async function importing(stage, options) {
  const service = { openapi: fetchDescription(), url: `${stage.skill.url}/api` };
  const { rounds } = options;
  const one = await measureSetUp(stage, 'one', { ...service, include: ['issues/create'] }, rounds);
  const all = await measureSetUp(stage, 'whole', { ...service, include: ['*'] }, rounds);

  const request = REQUESTS.base('github_issues_create', [{ kind: 'data', data: ISSUE }]);
  const load = { request, warmUpCalls: WARM_UP_CALLS };
  const contenders = {
    one: { ...load, name: 'One operation', server: one.server },
    all: { ...load, name: `${whole(all.skills)} operations`, server: all.server },
  };
  const figures = await compare(stage, contenders, options);
  const [peakOfOne, peak] = [one, all].map(({ server }) => peakMegabytes(server.pid));
  await Promise.all([one.server.stop(), all.server.stop()]);

  const addedTime = (name, key) => {
    const added = median(all.times[key]) - median(one.times[key]);
    return {
      name,
      measured: withSpread(all.times[key], 'ms'),
      compared: `${whole(added)} ms more than with one`,
      target: '< 3,000 ms more',
      isMet: added < 3000,
    };
  };
  const ratioOf = (figure) => median(figures('all', figure)) / median(figures('one', figure));
  return [
    {
      name: `Syncing ${whole(all.skills)} operations`,
      measured: withSpread(all.times.sync, 'ms'),
      target: '< 15,000 ms',
      isMet: median(all.times.sync) < 15_000,
    },
    addedTime('Starting with them', 'start'),
    addedTime('Reloading them', 'reload'),
    {
      name: 'Peak memory, after a reload and calls',
      measured: `${whole(peak)} MB`,
      compared: `${whole(peakOfOne)} MB with one`,
      target: '< 400 MB',
      isMet: peak < 400,
    },
    {
      name: 'Calling one of them',
      measured: withSpread(figures('all', 'rate'), 'calls/s'),
      compared: `${ratioOf('rate').toFixed(2)}× one, at ${ratioOf('serverUs').toFixed(2)}× its CPU`,
      target: '≥ 0.9×',
      isMet: ratioOf('rate') >= 0.9,
    },
  ];
}
