// Jest's own environment, made cheaper to enter. Each test file still has modules of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import vm from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';
import { OPTIMISE_LATE } from './v8-flags.mjs';
import fastTests from './fast-tests.cjs';

const DAY_MS = 86_400_000;
const LONGEST_FILE_MS = 180_000;

// Each use of a sandbox's global calls out of V8, and a constant of the same name does not. Date is
// left out, as fake timers replace it.
const CONSTANTS = `Array, ArrayBuffer, BigInt, Boolean, Buffer, Error, Function, JSON, Map, Math,
  Number, Object, Promise, Proxy, Reflect, RegExp, Set, String, Symbol, Uint8Array, WeakMap,
  isFinite, isNaN, parseFloat, parseInt`;

/** Jest would compile every dependency again for each test file. A script runs in any sandbox. */
function compileDependenciesOnce() {
  const { compileFunction } = vm;
  const scripts = new Map();
  vm.compileFunction = (source, parameters, options) => {
    const { filename, parsingContext } = options ?? {};
    if (!parsingContext || !filename?.includes('/node_modules/')) {
      return compileFunction(source, parameters, options);
    }
    if (!scripts.has(filename)) {
      const body = source.replace(/^#!.*/, '');
      scripts.set(filename, new vm.Script(`(function (${parameters}) {${body}\n})`, { filename }));
    }
    return scripts.get(filename).runInContext(parsingContext);
  };
}

/** Quotas and totals start anew at midnight UTC, so no test file may run across it. */
async function keepClearOfMidnight() {
  const left = DAY_MS - (Date.now() % DAY_MS);
  if (left < LONGEST_FILE_MS) await sleep(left + 1000);
}

for (const flag of OPTIMISE_LATE) setFlagsFromString(flag);
compileDependenciesOnce();

export default class Environment extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
    this.isFast = fastTests.isFast(context.testPath);
  }

  async setup() {
    await super.setup();
    vm.runInContext(`const { ${CONSTANTS} } = globalThis;`, this.context);
    if (this.isFast) this.allowSlowPrograms = fastTests.forbidSlowPrograms();
    await keepClearOfMidnight();
  }

  async teardown() {
    this.allowSlowPrograms?.();
    await super.teardown();
  }
}
