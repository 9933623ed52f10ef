// Decides which files `npm run test:fast` runs: those that do not import, directly or through other
// test code, the means to start a gateway, a database or a browser. There is no list to keep up.
const { ChildProcess } = process.getBuiltinModule('node:child_process');
const { existsSync, readFileSync } = process.getBuiltinModule('node:fs');
const { dirname, join, resolve } = process.getBuiltinModule('node:path');

const TESTS = resolve(__dirname, '../..');
const SLOW_MODULES = [
  'support/gateway.ts',
  'support/databases.ts',
  'support/postgres.ts',
  'console/support/browser.ts',
].map((name) => join(TESTS, name));
const SLOW_COMMANDS = [
  /(cli\/main\.js|start\.cjs) serve\b/,
  /^\S*\b(postgres|chromium[\w-]*|chrome)( |$)/,
];

function testModulesImportedBy(path) {
  const imports = readFileSync(path, 'utf8').matchAll(/(?:from |import[ (])'(\.[^']*)\.js'/g);
  return [...imports]
    .map(([, name]) => resolve(dirname(path), `${name}.ts`))
    .filter((module) => module.startsWith(TESTS) && existsSync(module));
}

function isFast(testPath) {
  const modules = new Set([testPath]);
  for (const path of modules) for (const each of testModulesImportedBy(path)) modules.add(each);
  return !SLOW_MODULES.some((module) => modules.has(module));
}

/** Fails a fast test that starts a slow program by itself. Returns the function that ends this. */
function forbidSlowPrograms() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const command = options.args.join(' ');
    if (!SLOW_COMMANDS.some((slow) => slow.test(command))) return spawn.call(this, options);
    throw new Error(`A fast test may not run ${command}. Start that through test/support.`);
  };
  return () => (ChildProcess.prototype.spawn = spawn);
}

/** Jest's --filter calls this. */
module.exports = (testPaths) => ({ filtered: testPaths.filter(isFast) });
Object.assign(module.exports, { isFast, forbidSlowPrograms });
