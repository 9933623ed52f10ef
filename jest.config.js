const compile = {
  swcrc: false,
  module: { type: 'commonjs' },
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: true },
  },
};

export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  testTimeout: 120_000,
  reporters: ['default', '<rootDir>/test/support/skip-reporter.cjs'],
  // Each test file starts its own gateways and databases.
  maxWorkers: 2,
  // Before Node 24.9 Jest cannot require an ES module, so dependencies are compiled too.
  transform: { '\\.[mc]?[tj]s$': ['@swc/jest', compile] },
  transformIgnorePatterns: [],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'] },
};
