// What the console shares with the gateway. Only types come from the schemas, so zod stays out.
export type * from '../../src/contract/schemas/index';
export * from '../../src/contract/amounts';
export * from '../../src/contract/client';
export * from '../../src/contract/dropped-events';
export * from '../../src/contract/export-name';
export * from '../../src/contract/tasks/files';
export * from '../../src/contract/limits';
export * from '../../src/contract/outcomes';
export * from '../../src/contract/overrides';
export * from '../../src/contract/console/pages';
export * from '../../src/contract/patterns';
export * from '../../src/contract/periods';
export * from '../../src/contract/tasks/phrase';
export * from '../../src/contract/secrets';
export * from '../../src/contract/console/sign-in';
export * from '../../src/contract/times';
export * from '../../src/contract/verdicts';
export * from '../../src/contract/wording';
