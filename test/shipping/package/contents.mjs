// Checks what `npm install` put in the folder given: the gateway, and nothing to develop it with.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const project = process.argv[2];
const installed = join(project, 'node_modules/ostiary');
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

const SHIPPED = [
  /^(package\.json|README\.md|CHANGELOG\.md|SECURITY\.md|LICENSE)$/,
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

// Optional peers count too: @prisma/client names the Prisma CLI and TypeScript as such.
const { devDependencies } = readJson(join(installed, 'package.json'));
const { packages } = readJson(join(project, 'package-lock.json'));
const names = Object.keys(packages)
  .filter(Boolean)
  .map((path) => path.split('node_modules/').at(-1));
// Some libraries depend on type declarations, which run nothing.
const tools = names.filter((name) => name in devDependencies && !name.startsWith('@types/'));
assert.deepEqual(tools, [], 'Development tools were installed.');

console.log(`The install has ${names.length} packages, and no test, example or development tool.`);
