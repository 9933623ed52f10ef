// Usage: contents.mjs FOLDER SOURCE. Checks what `npm install` put in FOLDER/node_modules from the
// checkout at SOURCE: the whole gateway, and nothing to develop it with.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const [project, source] = process.argv.slice(2);
const installed = join(project, 'node_modules/ostiary');
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

const SHIPPED = [
  /^(package\.json|ostiary\.schema\.json|README\.md|CHANGELOG\.md|SECURITY\.md|LICENSE)$/,
  /^prisma\/migrations\//,
  /^dist\//,
  /^node_modules\//,
];
const FOR_DEVELOPMENT = /^dist\/.*\.(test\.js|tsx?|map)$/;

const files = readdirSync(installed, { recursive: true, withFileTypes: true })
  .filter((entry) => entry.isFile())
  .map((entry) => join(entry.parentPath, entry.name).slice(installed.length + 1));
const strays = files.filter(
  (file) => FOR_DEVELOPMENT.test(file) || !SHIPPED.some((pattern) => pattern.test(file)),
);
assert.deepEqual(strays, [], 'The package holds files that it does not need.');

// The compiler does not carry SQL over, so nothing else would miss it before a database is opened.
for (const [from, to] of [
  ['src', 'dist'],
  ['prisma/migrations', 'prisma/migrations'],
]) {
  const missing = readdirSync(join(source, from), { recursive: true }).filter(
    (file) => file.endsWith('.sql') && !existsSync(join(installed, to, file)),
  );
  assert.deepEqual(missing, [], `The package lacks SQL from ${from}.`);
}

// Only a customer who has signed in is sent this script.
assert.ok(files.includes('dist/portal/portal.js'), "The package lacks the portal's script.");

// Optional peers count too: @prisma/client names the Prisma CLI and TypeScript as such.
const { devDependencies } = readJson(join(installed, 'package.json'));
const names = readdirSync(project, { recursive: true })
  .map((path) => /(?:^|\/)node_modules\/((?:@[^/]+\/)?[^/]+)\/package\.json$/.exec(path)?.[1])
  .filter(Boolean);
assert.ok(names.includes('fastify'), 'No dependency was found.');
// The lock file does not mark those that a runtime library needs too, such as a Fastify plugin.
const { packages } = readJson(join(source, 'package-lock.json'));
const tools = names.filter((name) => {
  const { dev, devOptional } = packages[`node_modules/${name}`] ?? {};
  return name in devDependencies && !name.startsWith('@types/') && (dev || devOptional);
});
assert.deepEqual(tools, [], 'Development tools were installed.');

console.log(`The install has ${names.length} packages, and no test, example or development tool.`);
