import { randomUUID } from 'node:crypto';
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { handWrittenSkill, skillSchema } from '../../src/catalog/file/skill-schema.js';
import { CallerFolders } from '../../src/upstreams/mcp/stdio/caller-folders.js';
import { UpstreamSkill } from '../../src/upstreams/upstream-skill.js';
import { Upstream } from '../../src/upstreams/upstream.js';
import { call, data, forThisTest } from '../skills/harness.js';
import { describeOnEmbedded, silentLog } from '../support/databases.js';
import { eventually, isRunning } from '../support/servers.js';

const keys = skillSchema.parse({ url: 'http://unused', protocol: 'mcp', tool: 'act' });
const config = handWrittenSkill('notes', keys);
const service = {
  ...config.service,
  url: 'stdio:',
  command: [process.execPath, resolve('test/support/upstreams/stdio-server.mjs')],
  env: { NOTES: '{caller.folder}/notes' },
};

function newDataDir() {
  // A replacement pattern in the path must stay text.
  const path = mkdtempSync(join(tmpdir(), 'ostiary-$&-'));
  forThisTest({ close: () => rmSync(path, { recursive: true }) });
  return path;
}

describeOnEmbedded('{caller.folder}', (databases) => {
  let database;
  beforeAll(async () => {
    database = await databases.open();
  });

  function startReplica(dataDir = newDataDir()) {
    const folders = new CallerFolders(database, { dataDir }, silentLog);
    folders.onApplicationBootstrap();
    const upstream = new Upstream(service, silentLog, folders);
    const skill = new UpstreamSkill(upstream, { ...config, url: 'stdio:', service }, 1_000_000);
    async function note(id, text?) {
      const result = await call(skill, data({ do: 'note', text }), { account: { id, plan: null } });
      return result.artifacts[0].parts[0].data;
    }
    const close = () => Promise.all([folders.onModuleDestroy(), upstream.close()]);
    return forThisTest({ dataDir, folders, note, close });
  }

  test('is a private folder of its own for any account id', () => {
    const { folders, dataDir } = startReplica();
    const ids = [
      'a',
      'A',
      '.',
      '..',
      '../secret',
      'a/b',
      '\0',
      '\ud800',
      '\udc00',
      'é'.repeat(500),
    ];
    const paths = ids.map((id) => folders.open(id));
    expect(new Set(paths).size).toBe(ids.length);
    for (const path of paths) {
      expect([dirname(path), statSync(path).mode & 0o777]).toEqual([
        join(dataDir, 'callers'),
        0o700,
      ]);
    }
  });

  test("is emptied on another replica, whose process cannot write it back, and another's is kept", async () => {
    const [one, other, account, bystander] = [startReplica(), startReplica(), randomUUID(), 'kept'];
    const { file, pid } = await other.note(account, 'private');
    const kept = await other.note(bystander, 'mine');
    const readOnly = join(dirname(file), 'cache');
    mkdirSync(readOnly);
    writeFileSync(join(readOnly, 'entry'), '');
    chmodSync(readOnly, 0o500);

    await one.folders.erase(account);
    await eventually(() => !isRunning(pid));
    await eventually(() => readdirSync(dirname(dirname(file))).some((name) => /erased/.test(name)));
    expect(readdirSync(dirname(file))).toEqual([]);
    expect(await other.note(bystander)).toEqual({ ...kept, notes: 'mine' });
  });

  test('is empty for the very next call, and what that writes outlasts a restart', async () => {
    const [one, other, account] = [startReplica(), startReplica(), randomUUID()];
    await other.note(account, 'old');
    await one.folders.erase(account);
    expect((await other.note(account, 'new')).notes).toBe('new');
    await other.close();
    expect((await startReplica(other.dataDir).note(account)).notes).toBe('new');
  });

  test('is emptied by a replica that was down, without a call', async () => {
    const [one, other, account] = [startReplica(), startReplica(), randomUUID()];
    const { file } = await other.note(account, 'private');
    await other.close();
    await one.folders.erase(account);
    startReplica(other.dataDir);
    await eventually(() => !statSync(file, { throwIfNoEntry: false }));
  });
});
