import { covers, fitsTemplate } from '../../src/catalog/resource-uris.js';

const offer = (...include) => ({ include, templates: [] });

test.each([
  '..',
  '.',
  'a/../b',
  'a/./b',
  '..\\b',
  '%2e%2E/b',
  '.%2e%2fb',
  '%252e%252e%252fb',
  '%25%32%65%25%32%65/b',
  '%c0%ae%c0%ae%c0%afb',
  '%u002e%u002e/b',
  '.\t./b',
  '.. ',
  '．．／b',
  '..;x/b',
  '..?x',
  '..#x',
  '..%00',
  '%zz/%2e%2e/b',
  `%${'25'.repeat(20)}2e`,
])('a URI that ends in %j is not covered', (rest) => {
  expect(covers(offer('*'), `docs://public/${rest}`)).toBe(false);
});

test.each(['.env', 'a..b', '...', 'v1./b', '100%', 'a%20b.txt', 'caf%C3%A9', 'a?q=1.5'])(
  'a URI that ends in %s is covered',
  (rest) => expect(covers(offer('docs://public/*'), `docs://public/${rest}`)).toBe(true),
);

test.each(['file:///docs/*.md', 'file:///docs/{+path}.md'])(
  'a query or a fragment cannot supply the ending of %s',
  (pattern) => {
    const uris = ['a/b.md', 'secret.env#.md', 'secret.env?.md'].map((end) => `file:///docs/${end}`);
    expect(uris.filter((uri) => covers(offer(pattern), uri))).toEqual([uris[0]]);
  },
);

test('a pattern may have a query of its own', () => {
  expect(covers(offer('find://*?q=*'), 'find://all?q=a')).toBe(true);
});

test('a pattern that is a template covers its expansions, and nothing below them', () => {
  const users = offer('users://{id}/profile');
  const uris = ['users://7/profile', 'users://7/keys/profile', 'users://7?/profile', 'users://7'];
  expect(uris.filter((uri) => covers(users, uri))).toEqual(['users://7/profile']);
});

test.each([
  ['file:///{+path}', 'file:///a/b', true],
  ['file:///{name}', 'file:///a/b', false],
  ['find://all{?q,page}', 'find://all?q=a/b', true],
  ['find://all{?q}', 'find://all', true],
  ['find://all{?q}', 'find://allowed', false],
])('the template %s and %s fit: %s', (template, uri, fits) => {
  expect(fitsTemplate(template, uri)).toBe(fits);
});
