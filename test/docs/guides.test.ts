// Follows the guides as a reader would: every `sh` block is run as written, in one terminal, and
// must print what the `text` block after it shows. Only the ports are changed.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { quickStartEnv } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { Postgres, POSTGRES, POSTGRES_BIN } from '../support/postgres.js';
import { seedEmbedded } from '../support/prebuilt.js';
import { freePort } from '../support/servers.js';
import { Terminal } from './terminal.js';

const WITHOUT_SERVER = ['offer-a-service.md', 'tune-a-quota.md', 'answer-an-audit-question.md'];
const WITH_SERVER = 'go-to-production.md';
const NOT_RUN = '# Not run by the tests';

const ports = {};
let home, terminal;

beforeAll(async () => {
  for (const written of [8080, 8081, 8090, 8091, 9001]) ports[written] = await freePort();
  home = mkdtempSync(join(tmpdir(), 'ostiary-guides-'));
  await seedEmbedded(join(home, 'ostiary-guide/.ostiary'));
  terminal = new Terminal({
    ...(await quickStartEnv()),
    HOME: home,
    PATH: [dirname(process.execPath), POSTGRES_BIN, process.env.PATH]
      .filter(Boolean)
      .join(delimiter),
    PORT: ports[8080],
    OSTIARY_ADMIN_PORT: ports[8081],
    EXAMPLES_PORT: ports[9001],
  });
});

afterAll(async () => {
  await terminal?.close();
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});

function stepsOf(guide) {
  const written = readFileSync(join('docs/guides', guide), 'utf8');
  const page = written.replace(/\b\d{4}\b/g, (number) => ports[number] ?? number);
  const blocks = [...page.matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  return blocks.flatMap(([, language, commands], at) => {
    if (language !== 'sh' || commands.startsWith(NOT_RUN)) return [];
    const [, nextLanguage, shown] = blocks[at + 1] ?? [];
    return { commands, shown: nextLanguage === 'text' ? shown : '' };
  });
}

const linesOf = (text) => text.split('\n').map((line) => line.trim().replace(/\s+/g, ' '));

/** The lines shown must be printed in that order, among others. `…` stands for any text. */
function patternOf(shown) {
  const escape = (text) => text.trim().replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
  const lines = linesOf(shown).filter((line) => line !== '' && line !== '…');
  const patterns = lines.map((line) => `^${line.split('…').map(escape).join('.*')}$`);
  return new RegExp(patterns.join('[^]*?'), 'm');
}

async function follow(guide) {
  const steps = stepsOf(guide);
  expect(steps.filter(({ shown }) => shown)).not.toHaveLength(0);
  for (const { commands, shown } of steps) {
    const printed = await terminal.run(commands);
    expect(linesOf(printed).join('\n')).toMatch(patternOf(shown));
  }
}

test('every guide is followed here', () => {
  expect(readdirSync('docs/guides').sort()).toEqual([...WITHOUT_SERVER, WITH_SERVER].sort());
});

test.each(WITHOUT_SERVER)('%s works as written', follow, 300_000);

describeIfInstalled(POSTGRES, 'with a PostgreSQL server', () => {
  let postgres;
  beforeAll(async () => (postgres = await Postgres.start()));
  afterAll(() => postgres?.destroy());

  test(`${WITH_SERVER} works as written`, async () => {
    await terminal.run(`export DATABASE_URL='${await postgres.createDatabase()}'`);
    await follow(WITH_SERVER);
  }, 300_000);
});
