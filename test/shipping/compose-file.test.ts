import { readFileSync } from 'node:fs';
import { loadSettings } from '../../src/catalog/snapshot.js';
import { parseDuration } from '../../src/contract/times.js';
import { mountOf, REPLICAS, services } from './compose.js';

const fileAt = (path) =>
  loadSettings({
    OSTIARY_CONFIG: path,
    PUBLIC_URL: 'http://127.0.0.1:8080',
    EXAMPLES_URL: 'http://127.0.0.1:9001',
  }).snapshot;

describe('the Dockerfile', () => {
  const admitted = readFileSync('.dockerignore', 'utf8').match(/(?<=^!).*/gm);

  test('copies what the npm package has, except its documents', () => {
    const { files } = JSON.parse(readFileSync('package.json', 'utf8'));
    const dockerfile = readFileSync('Dockerfile', 'utf8');
    for (const path of files.filter((name) => !name.endsWith('.md'))) {
      expect(dockerfile).toMatch(new RegExp(`^COPY (--from=build /app/)?${path} `, 'm'));
      if (path !== 'dist') expect(admitted).toContain(path.split('/')[0]);
    }
  });

  test('is given the source of each app that the build makes', () => {
    const apps = readFileSync('scripts/build.mjs', 'utf8').match(/(?<=vite build )\w+/g);
    expect(admitted).toEqual(expect.arrayContaining(apps));
  });
});

describe('docker-compose.yml', () => {
  const file = fileAt(`${mountOf('gateway-1')}/ostiary.yaml`);

  test('gives no secret a default', () => {
    const secrets = Object.values(services)
      .flatMap(({ environment = {} }) => Object.entries(environment))
      .filter(([name]) => /SECRET|PASSWORD/.test(name));
    expect(secrets).not.toHaveLength(0);
    for (const [, value] of secrets) expect(value).toMatch(/^\$\{\w+:\?[^}]+\}$/);
  });

  test('publishes the proxy, and nothing else but the admin listeners on loopback', () => {
    const { proxy, ...others } = services;
    expect(proxy.ports).toHaveLength(1);
    const published = Object.values(others).flatMap(({ ports = [] }) => ports);
    expect(published).toEqual(REPLICAS.map(() => expect.stringMatching(/^127\.0\.0\.1:\d+:8081$/)));
  });

  test.each(['proxy', ...REPLICAS])('gives %s longer to stop than shutdownGrace', (name) => {
    const closingMs = 14_000;
    const allowedMs = parseDuration(services[name].stop_grace_period);
    expect(allowedMs).toBeGreaterThan(file.shutdownGrace + closingMs);
  });

  test('has a proxy that waits longer than any skill may take', () => {
    const [, written] = /proxy_read_timeout (\w+);/.exec(readFileSync(mountOf('proxy'), 'utf8'));
    const savingMs = 30_000;
    const longestMs = Math.max(...[...file.skills.values()].map(({ timeout }) => timeout));
    expect(parseDuration(written)).toBeGreaterThan(longestMs + savingMs);
  });

  test('offers every example skill that is written by hand', () => {
    const routes = ({ skills }) =>
      [...skills.values()]
        .filter(({ isImported }) => !isImported)
        .map(({ id, url, background }) => ({ id, url, background }));
    expect(routes(file)).toEqual(routes(fileAt('examples/ostiary.yaml')));
  });
});
