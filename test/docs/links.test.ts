import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const read = (file) => readFileSync(file, 'utf8');
const proseOf = (file) => read(file).replace(/^ *```.*?^ *```/gms, '');
const matchesIn = (text, pattern) => [...text.matchAll(pattern)].map(([, match]) => match);

function filesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (!entry.isDirectory()) return [path];
    return ['node_modules', 'generated'].includes(entry.name) ? [] : filesIn(path);
  });
}

const PAGES = [...readdirSync('.'), ...filesIn('docs'), 'examples/README.md'].filter((file) =>
  file.endsWith('.md'),
);

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page) {
  return matchesIn(proseOf(page), /^#+ (.+)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function resolves(link, from) {
  const [path, anchor] = link.split('#');
  const target = path === '' ? from : join(dirname(from), path);
  return existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

/** Each match of the pattern in the files that `isValid` refuses. At least one must match. */
function broken(files, textOf, pattern, isValid) {
  const found = files.flatMap((file) => matchesIn(textOf(file), pattern).map((to) => [file, to]));
  expect(found).not.toEqual([]);
  return found.filter(([file, to]) => !isValid(to, file)).map(([file, to]) => `${file}: ${to}`);
}

test('every relative link in the manual leads to a file and its heading', () => {
  expect(broken(PAGES, proseOf, /\]\((?![a-z]+:)([^)\s]+)\)/g, resolves)).toEqual([]);
});

test('every source path that the manual names exists', () => {
  const path = /`((?:src|console|test|deploy|prisma)\/[\w./-]*)`/g;
  expect(broken(PAGES, proseOf, path, (to) => existsSync(to))).toEqual([]);
});

test('every page that the code and the example files name exists', () => {
  const folders = ['src', 'console', 'deploy'];
  const files = [...folders.flatMap(filesIn), 'docker-compose.yml', 'examples/ostiary.yaml'];
  const page = /\b(docs\/[\w/-]+\.md(?:#[\w-]+)?)/g;
  expect(broken(files, read, page, (to) => resolves(to, 'README.md'))).toEqual([]);
});
