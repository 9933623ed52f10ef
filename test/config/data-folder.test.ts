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
    ...[
      '--root=.',
      '-d.',
      '-rd.',
      '-v.:/work',
      '/usr/share:.',
      'public,..',
      'type=bind,src=.,dst=/work',
    ],
    ...['file:///', '--root=file:.%6Fstiary', 'sqlite:.ostiary/notes.db', '["public", "."]'],
  ])('cannot be %s', (word) => {
    const message = new RegExp(`files.${key}: .* the data folder .*OSTIARY_DATA_DIR`);
    expect(read(keysWith(word))).toThrow(message);
  });

  test.each([
    '{caller.folder}/..',
    '--db={caller.folder}/../../secret',
    '{caller.folder}-old',
    '{caller.folder}/../folder',
  ])('cannot leave its folder by %s', (word) =>
    expect(read(keysWith(word))).toThrow("leads out of the caller's folder"),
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

describe.each([[['sh', '-c']], [['env', 'A=1', '/bin/bash', '-lc']]])(
  'the script of %j',
  (shell) => {
    const readScript = (script) => read({ command: [...shell, script] });

    test.each([
      ['exec server "$PWD"', 'holds the data folder'],
      ['cd ~ && server .', 'holds the data folder'],
      ['cd "$HOME"; server .', 'holds the data folder'],
      ['cd public/up && server .', 'holds the data folder'],
      ['cd {caller.folder} && server ..', "leads out of the caller's folder"],
      ['cd {caller.folder}/.. && server .', "leads out of the caller's folder"],
    ])('cannot be %s', (script, problem) => expect(readScript(script)).toThrow(problem));

    test.each(['cd public && server .', 'cd {caller.folder} && server . "$PWD/notes"'])(
      'may be %s',
      (script) => expect(readScript(script)).not.toThrow(),
    );
  },
);

test('a data folder that is a link is found by both of its paths', () => {
  for (const word of ['.ostiary', 'shortcut']) {
    expect(read({ command: ['server', word] }, join(folder, 'shortcut'))).toThrow('is the data');
  }
});

test("a file in the data folder may have plain arguments, but not the gateway's files", () => {
  expect(read({ command: ['server', '-y', 'public'] }, folder)).not.toThrow();
  expect(read({ command: ['server', 'secret'] }, folder)).toThrow('is inside the data folder');
});
