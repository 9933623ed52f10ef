import { Ajv } from 'ajv';
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { readConfigFile } from '../../src/catalog/file/read-file.js';
import { save } from '../config/folder.js';

const run = promisify(execFile);
const read = (path) => readFileSync(path, 'utf8');

// The generator also fails on a key that has no description.
test('the generated pages and the JSON Schema are up to date', async () => {
  const { stderr } = await run(process.execPath, ['scripts/docs/generate.mjs', '--check']);
  expect(stderr).not.toContain('stale');
});

test('the configuration page has every variable that the gateway reads', () => {
  const names = read('src/platform/environment.ts').match(/(?<=\b(env|source)\.)[A-Z_]+/g);
  const page = read('docs/reference/configuration.md');
  const isListed = (name) => page.includes(`\`${name.replace(/^OTEL_.*/, 'OTEL_*')}\``);
  expect(names).toContain('OSTIARY_CONFIG');
  expect(names.filter((name) => !isListed(name))).toEqual([]);
});

describe('ostiary.schema.json', () => {
  const schema = JSON.parse(read('ostiary.schema.json'));
  const ajv = new Ajv({ allErrors: true, allowUnionTypes: true });
  const validate = ajv.compile(schema);

  function problemsIn(text, check = validate) {
    check(parse(text, { merge: true }));
    return check.errors ?? [];
  }

  function expectToNameAndFitSchema(path) {
    const [, place] = /^# yaml-language-server: \$schema=(\S+)\n/.exec(read(path));
    expect(fileURLToPath(new URL(place, pathToFileURL(path)))).toBe(resolve('ostiary.schema.json'));
    expect(problemsIn(read(path))).toEqual([]);
  }

  test.each(['examples/ostiary.yaml', 'deploy/ostiary.yaml'])(
    'is named by %s, and accepts it',
    (path) => {
      expectToNameAndFitSchema(path);
    },
  );

  test('is named by the file that init writes, and accepts it', async () => {
    const path = join(save(''), '../starter.yaml');
    await run(process.execPath, ['dist/cli/main.js', 'init'], { env: { OSTIARY_CONFIG: path } });
    expectToNameAndFitSchema(path);
  });

  test("accepts the manual's examples", () => {
    const pages = readdirSync('docs', { recursive: true })
      .filter((name) => name.endsWith('.md'))
      .map((name) => join('docs', name));
    const examples = ['README.md', ...pages]
      .flatMap((page) => [
        ...read(page).matchAll(/(?:```yaml|cat > ostiary\.yaml.*?)\n(.*?)^(?:```|EOF)$/gms),
      ])
      .map(([, text]) => text)
      .filter((text) => Object.keys(parse(text)).some((key) => key in schema.properties));
    expect(examples.length).toBeGreaterThan(10);

    // An example shows part of a file, so it may leave out keys that a whole file needs.
    const withoutRequired = (key, value) => (key === 'required' ? undefined : value);
    const validatePart = ajv.compile(JSON.parse(read('ostiary.schema.json'), withoutRequired));
    for (const text of examples) {
      expect({ text, problems: problemsIn(text, validatePart) }).toEqual({ text, problems: [] });
    }
  });

  test('accepts the loose spellings that the gateway accepts', () => {
    const text = `
      name: 2027
      description:
      auth: { issuer: 'https://id.example.com', audience: [a, 7], requiredScopes: a b }
      plans: { free: , 007: { default: 1/day, total: [2/day, 5 credits/month] } }
      limits: { requestBytes: '\${SIZE}', replyBytes: '2048' }
      skills:
        one: &one { url: 'http://127.0.0.1:1', protocol: REST, method: get, background: yes, cost: 1 }
        two: { <<: *one, public: '\${FLAG}', protocol: '\${KIND}', tags: x, headers: { X-Pin: 0123 } }
      services:
        files: { command: server, include: '*', cost: { max: '1', per: { n: 0.5 } }, skills: { a: } }
    `;
    const { settings } = readConfigFile(save(text), { SIZE: '9', FLAG: 'true', KIND: 'rest' });
    expect(settings.skills.size).toBe(2);
    expect(problemsIn(text)).toEqual([]);
  });

  test.each([
    ['skils: {}', ''],
    ['skills: { a: { url: x, timout: 5s } }', '/skills/a'],
    ['skills: { a: { pool: default } }', '/skills/a'],
    ['skills: { a: { url: x, protocol: grpc } }', '/skills/a/protocol'],
    ['skills: { a: { url: x, background: maybe } }', '/skills/a/background'],
    ['skills: { a: { url: x, cost: { most: 1 } } }', '/skills/a/cost'],
    ['services: { a: { mcp: x, skills: { b: { maxInFlight: 1 } } } }', '/services/a/skills/b'],
    ['auth: [{ issuer: x, audience: y, planclaim: z }]', '/auth/0'],
    ['limits: { requestBytes: 1MB }', '/limits/requestBytes'],
  ])('flags %s', (mistake, place) => {
    const problems = problemsIn(`plans: {}\n${mistake}`);
    expect(problems.map(({ instancePath }) => instancePath)).toContain(place);
  });
});
