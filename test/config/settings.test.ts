import { parseLimits } from '../../src/contract/limits.js';
import { parseDuration } from '../../src/contract/times.js';
import { load } from './folder.js';

const CLEAN = `name: Café
defaultPlan: élève
plans:
  élève: {}
  pro:
    default: [15/minute, 1000/month]
skills:
  search:
    url: http://127.0.0.1:9001/search
    timeout: 5s
`;

test('defaults are as documented', () => {
  const { snapshot: file, environment: env } = load(CLEAN);
  expect(file.publicUrl).toBe('http://127.0.0.1:8080');
  expect(env.adminAddress).toEqual({ host: '127.0.0.1', port: 8081 });
  expect(file).toMatchObject({
    retention: { tasks: 86_400_000, calls: 90 * 86_400_000, purgeEvery: 60_000 },
    limits: { requestBytes: 1_048_576, replyBytes: 8_388_608, unmeteredPerSecond: 200 },
    shutdownGrace: 65_000,
  });
  expect(file.skills.get('search')).toMatchObject({
    pool: 'default',
    timeout: 5000,
    service: { maxInFlight: 256 },
  });
});

test.each([
  ['a byte-order mark', `\ufeff${CLEAN}`],
  ['Windows line ends', CLEAN.replaceAll('\n', '\r\n')],
  ['carriage returns as line ends', `# Settings\n${CLEAN}`.replaceAll('\n', '\r')],
  ['trailing spaces', CLEAN.replaceAll('\n', '  \n')],
  ['spaces inside quotes', CLEAN.replace('5s', '" 5 s "').replace(/(http.*)/, '" $1 "')],
  [
    'a decomposed accent',
    CLEAN.replace('defaultPlan: élève', 'defaultPlan: élève'.normalize('NFD')),
  ],
  ['an empty plan', CLEAN.replace(' {}', '')],
  ['an empty optional key', `${CLEAN}    description:\nretention:\n`],
])('a file with %s reads as the clean one', (_name, content) => {
  expect(load(content).snapshot).toEqual(load(CLEAN).snapshot);
});

test.each(['15/min', '15 / Minute', '15 per minute', ' 15/minutes ', '15\u00a0/\u00a0minute'])(
  '%j means 15/minute',
  (written) =>
    expect(parseLimits([written])).toEqual([
      { scope: 'account', unit: 'calls', window: 'minute', amount: 15 },
    ]),
);

test('variables are filled in as text, never as YAML', () => {
  const headers = '    headers:\n      X-Key: ${KEY}\n      X-Pin: 0123\n      X-Raw: $${KEY}\n';
  const { snapshot: file } = load(`${CLEAN}${headers}    maxInFlight: \${SLOTS}\n`, {
    KEY: 'a: #b',
    SLOTS: '7',
  });
  expect(file.skills.get('search')).toMatchObject({
    headers: { 'x-key': 'a: #b', 'x-pin': '0123', 'x-raw': '${KEY}' },
    service: { maxInFlight: 7 },
  });
});

test.each([
  [CLEAN.replace('15/minute', '15/fortnight'), /plans\.pro\.default: expected .*15\/fortnight/],
  [CLEAN.replace('15/minute', '0/minute'), /plans\.pro\.default: expected a limit from 1/],
  [CLEAN.replace('15/minute', '15/m'), /plans\.pro\.default: expected/],
  [CLEAN.replace('15/minute', '15/ms'), /plans\.pro\.default: expected/],
  [CLEAN.replace('1000/month', '1,000/month'), /plans\.pro\.default: expected/],
  [CLEAN.replace('1000/month', '20/min'), /one limit per minute/],
  [CLEAN.replace('timeout', 'timout'), /skills\.search\.timout: unknown key; expected .*timeout/],
  [CLEAN.replace('5s', '5'), /skills\.search\.timeout: expected a duration with its unit/],
  [CLEAN.replace('http://', ''), /skills\.search\.url: expected a URL/],
  [
    CLEAN.replace('Plan: élève', 'Plan: constructor'),
    /defaultPlan: expected a plan \(élève, pro\)/,
  ],
  [`${CLEAN}    pool: costly\n`, /skills\.search\.pool: expected a pool that some plan has/],
  [
    `${CLEAN}    headers: { X-Key: "\${UNSET}" }\n`,
    /skills\.search\.headers\.X-Key: .*UNSET is not set/,
  ],
  [`${CLEAN}    protocol: mcp\n`, /skills\.search\.tool: expected/],
  [
    `${CLEAN}    inputSchema: { type: object, required: 7 }\n`,
    /inputSchema: expected a valid JSON Schema/,
  ],
  [`${CLEAN}defaultSkill: missing\n`, /defaultSkill: expected a skill/],
  [`${CLEAN}retention: { tasks: 3h, calls: 2h }\n`, /retention\.calls: expected at least as long/],
  [`${CLEAN}retention: { tasks: 1m, calls: 2m }\n`, /retention\.calls: expected .* from 1h/],
  [`${CLEAN}auth: { issuer: "https://id.example" }\n`, /auth\.audience: is missing/],
  [`${CLEAN}name: Again\n`, /Line 11, column 1: Map keys must be unique/],
  [CLEAN.replace('    timeout', '\ttimeout'), /Line 10.*Tabs/],
  [CLEAN.replace('  pro:', '\u00a0\u00a0pro:'), /<U\+00A0>/],
  [`${CLEAN}retention: { tasks: 6M }\n`, /retention\.tasks: 6M could mean .* write 6m .* 180d/],
  [`${CLEAN}name: Again\n`.replaceAll('\n', '\r'), /Line 11, column 1: Map keys must be unique$/],
  [CLEAN.replace('timeout: ', 'timeout:\u00a0'), /Line 10 has a no-break space/],
  [CLEAN.replace('default: ', 'default:\u00a0'), /Line 6 has a no-break space/],
  [`\`\`\`yaml\n${CLEAN}\`\`\`\n`, /Line 1 is a Markdown code fence/],
  [`${CLEAN}\`\`\`\n`, /Line 11 is a Markdown code fence/],
  [Buffer.from(CLEAN, 'latin1'), /not UTF-8/],
  [Buffer.from(`\ufeff${CLEAN}`, 'utf16le'), /not UTF-8/],
  ['', /plans: is missing.*\n.*skills: is missing/],
])('mistake %# is named', (content, message) => {
  expect(() => load(content)).toThrow(message);
});

test('a syntax error does not quote its line, which may hold a secret', () => {
  const broken = `${CLEAN}    headers: { X-Key: hunter2: [ }\n`;
  expect(() => load(broken)).toThrow(/Line 11/);
  expect(() => load(broken)).not.toThrow(/hunter2/);
});

test.each([
  [{ HOST: '0.0.0.0' }, /publicUrl: is required/],
  [{ HOST: '::' }, /publicUrl: is required/],
  [{ HOST: 'http://localhost' }, /HOST: expected an IP address or a host's name alone/],
  [{ HOST: 'localhost:8080' }, /HOST: expected an IP address/],
  [{ OSTIARY_ADMIN_HOST: '[::1]' }, /OSTIARY_ADMIN_HOST: expected an IP address/],
  [{ PORT: '8081' }, /OSTIARY_ADMIN_PORT: expected another port/],
  [{ DATABASE_URL: 'postgres://me:12#34@localhost/db' }, /DATABASE_URL: percent-encode/],
  [{ DATABASE_URL: 'postgres://me:12/34@localhost/db' }, /DATABASE_URL: percent-encode/],
  [{ PORT: 'http' }, /PORT: expected a port/],
  [{ OSTIARY_SECRET: 'short' }, /OSTIARY_SECRET: expected at least 32/],
  [{ DATABASE_URL: 'postgres://localhost/db' }, /OSTIARY_SECRET: is required/],
])('the environment %j is refused', (env, message) => {
  expect(() => load(CLEAN, env)).toThrow(message);
});

test.each(['tcp://10.0.0.7:9000', 'tcp://[fd00::7]:9000', 'udp://10.0.0.7:9000'])(
  "Kubernetes' link to a Service, %s, is not taken for a port",
  (link) => {
    const { environment } = load(CLEAN, {
      PORT: link,
      OSTIARY_PORT: link,
      OSTIARY_ADMIN_PORT: link,
    });
    expect([environment.publicAddress.port, environment.adminAddress.port]).toEqual([8080, 8081]);
  },
);

test.each(['', ' ', '\n'])('a variable that holds %j counts as unset', (KEY) => {
  const content = `${CLEAN}    headers: { Authorization: "Bearer \${KEY}" }\n`;
  expect(() => load(content, { KEY })).toThrow(/Authorization: .*KEY is not set, or is blank/);
});

test('a capital M is no unit, though other capitals are', () => {
  for (const written of ['6M', ' 6 M ', '1.5M', '.5M'])
    expect(parseDuration(written)).toBeUndefined();
  expect(['6m', '6 Min', '6MS', '1H'].map(parseDuration)).toEqual([360_000, 360_000, 6, 3_600_000]);
});

test('a description may hold a fence, or a no-break space after a colon', () => {
  const { snapshot: file } = load(`${CLEAN}description: |\n  Note:\u00a0this\n  \`\`\`\n`);
  expect(file.description).toBe('Note:\u00a0this\n```');
});
