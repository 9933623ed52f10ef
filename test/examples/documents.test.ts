import { readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, refusal, startService } from './example-service.js';

const found = async (service, query) =>
  (await service.ask('/search', query)).data.results.map(({ id }) => id);

describe('the sample notes', () => {
  let service;
  beforeAll(async () => (service = await startService()));
  afterAll(() => service.stop());

  test.each([
    ['Easter', 'easter.md'],
    [{ query: ' date of easter ' }, 'easter.md'],
    ['fasting', 'lent.md'],
    ['pentacost', 'pentecost.md'],
    ['colors', 'colours.md'],
  ])('a search for %j puts %s first', async (query, id) => {
    expect((await found(service, query))[0]).toBe(id);
  });

  test('a result quotes the passage that matched, and its id fetches the document', async () => {
    const [{ id, snippet }] = (await service.ask('/search', 'O Antiphons')).data.results;
    expect(snippet).toMatch(/^From 17 to 23 December/);
    const { text, data } = await service.ask('/fetch', { id });
    expect(text).toMatch(/^# Advent\n/);
    expect(data).toMatchObject({ id: 'advent.md', title: 'Advent', text });
  });

  test.each(['zeppelin', 'constructor __proto__', '?'])('%j matches nothing', async (query) => {
    const reply = await service.ask('/search', query);
    expect(reply).toMatchObject({ text: 'No document matches.', data: { results: [] } });
  });

  test('every note is marked as model-written', async () => {
    const notes = readdirSync('examples/notes');
    expect(notes.length).toBeGreaterThanOrEqual(12);
    for (const id of notes) {
      expect((await service.ask('/fetch', id)).data.source).toMatch(/^Model-written/);
    }
  });

  test('an overlong query is rejected with the limit', async () => {
    const reply = await service.ask('/search', 'lent '.repeat(1000));
    expect(reply).toMatchObject({ status: 422, reason: expect.stringContaining('4000') });
  });

  test("a wrong path is not reported as the caller's bad input", async () => {
    expect(await service.ask('/serch', 'lent')).toMatchObject({ status: 404, reason: undefined });
  });
});

describe("a user's own folder", () => {
  let service, parent;
  beforeAll(async () => {
    parent = folderWith({
      'private.md': 'Payroll',
      'docs/Fe\u0302tes/Noe\u0308l.MD':
        '\ufeff---\r\ntitle: "Noël: la fête"\r\ntags: [hiver]\r\n---\r\n\r\nLa crèche est prête.\r\n',
      'docs/rule.markdown': '---\nOpening words\n\n---\n\n```sh\n# a comment\n```\n',
      'docs/empty.md': '',
      'docs/日本.md': '# 復活祭\n\n復活祭は春に祝われます。',
      'docs/.drafts/draft.md': 'Payroll',
      'docs/data.txt': 'Payroll',
    });
    symlinkSync(join(parent, 'private.md'), join(parent, 'docs/outside.md'));
    symlinkSync('rule.markdown', join(parent, 'docs/alias.md'));
    service = await startService({ EXAMPLES_DOCUMENTS: join(parent, 'docs') });
  });
  afterAll(() => service.stop());

  test('is read as people save it', async () => {
    const id = 'Fêtes/Noël.MD';
    expect(await found(service, 'CRECHE')).toEqual([id]);
    expect(await found(service, '春')).toEqual(['日本.md']);
    for (const typed of [id, ` ${id.normalize('NFD')}\n`]) {
      const { data } = await service.ask('/fetch', typed);
      expect(data).toEqual({ id, title: 'Noël: la fête', text: 'La crèche est prête.' });
    }
  });

  test('takes neither a rule for front matter nor a comment for a title', async () => {
    const { data } = await service.ask('/fetch', 'alias.md');
    expect(data).toMatchObject({ title: 'alias', text: expect.stringContaining('Opening words') });
  });

  test('gives nothing but its own Markdown', async () => {
    const outside = ['../private.md', join(parent, 'private.md'), 'outside.md'];
    for (const id of [...outside, '.drafts/draft.md', 'data.txt', '__proto__']) {
      const reply = await service.ask('/fetch', id);
      expect(reply).toMatchObject({ status: 404, reason: expect.stringMatching(/^No document/) });
    }
    expect(await found(service, 'payroll')).toEqual([]);
    expect(service.output).toMatch(/Skipped .*outside\.md/);
  });

  test.each([
    [{ 'docs/old.md': Buffer.from('crèche', 'latin1') }, /old\.md is not UTF-8/],
    [{ 'docs/a.txt': 'text' }, /no \.md or \.markdown file/],
    [{}, /EXAMPLES_DOCUMENTS.*no such file or directory/],
  ])('that cannot be used is refused with the cause (%#)', async (files, cause) => {
    expect(await refusal({ EXAMPLES_DOCUMENTS: join(folderWith(files), 'docs') })).toMatch(cause);
  });
});
