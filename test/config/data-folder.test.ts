import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readConfigFile } from '../../src/catalog/file/read-file.js';
import { folder, save } from './folder.js';

// It is never made: a first start has none.
const DATA = join(folder, '.ostiary');

function read(keys, dataDir = DATA) {
  const services = { files: { command: ['server'], include: '*', ...keys } };
  const file = save(JSON.stringify({ plans: { pro: { default: 'unlimited' } }, services }));
  return () => readConfigFile(file, { OSTIARY_DATA_DIR: dataDir, HOME: dirname(folder) });
}

beforeAll(() => {
  mkdirSync(join(folder, 'public'));
  symlinkSync('..', join(folder, 'public/up'));
  symlinkSync('.ostiary', join(folder, 'shortcut'));
  symlinkSync('loop', join(folder, 'loop'));
});

describe.each([
  ['an argument', (word) => ({ command: ['server', word] }), 'command'],
  ['a variable', (word) => ({ env: { ROOT: word } }), 'env.ROOT'],
])('%s', (_name, keysWith, key) => {
  test.each([
    ...['.', './', '..', '/', '~', '~/', 'public/..', 'missing/..'],
    ...['.ostiary', '.ostiary/secret', 'shortcut', 'shortcut/secret', 'public/up'],
    ...['--root=.', '-d.', '/usr/share:.', 'public,..', 'type=bind,src=.,dst=/work'],
    ...['file:///', '--root=file:.%6Fstiary', 'sqlite:.ostiary/notes.db', '["public", "."]'],
  ])('cannot be %s', (word) => {
    const message = new RegExp(`files.${key}: .* the data folder .*OSTIARY_DATA_DIR`);
    expect(read(keysWith(word))).toThrow(message);
  });

  test.each(['{caller.folder}/..', '--db={caller.folder}/../../secret', '{caller.folder}-old'])(
    'cannot leave its folder by %s',
    (word) => expect(read(keysWith(word))).toThrow("leads out of the caller's folder"),
  );

  test.each([
    ...['', '-y', '--root=', 'public', './public/', '.ostiary-files', '..data', '*', 'loop'],
    ...['@scope/server@1.2', '/usr/bin::/bin', 'https://example.com/?next=/', 'Use a / or a .'],
    ...['{caller.folder}', '--db={caller.folder}/a.db', 'file://{caller.folder}', 'file:///srv/x'],
  ])('may be %j', (word) => expect(read(keysWith(word))).not.toThrow());
});

test('an absolute path is found in a URL too', () => {
  for (const word of [folder, `file://localhost${DATA}`, `sqlite:///${DATA}/notes.db`]) {
    expect(read({ command: ['server', word] })).toThrow('the data folder');
  }
});

test("a shell's script is read word by word, from the folder that it changes to", () => {
  expect(read({ command: ['sh', '-c', 'exec server "$PWD"'] })).toThrow('holds the data folder');
  expect(read({ command: ['sh', '-c', 'cd public && server .'] })).not.toThrow();
});

test('a data folder that is a link is found by both of its paths', () => {
  for (const word of ['.ostiary', 'shortcut']) {
    expect(read({ command: ['server', word] }, join(folder, 'shortcut'))).toThrow('is the data');
  }
});

test("a file in the data folder may have plain arguments, but not the gateway's files", () => {
  expect(read({ command: ['server', '-y', 'public'] }, folder)).not.toThrow();
  expect(read({ command: ['server', 'secret'] }, folder)).toThrow('is inside the data folder');
});
