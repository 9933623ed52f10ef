// What the portal shares with the gateway. None of these modules brings in zod.

export * from '../../src/contract/limits';
export * from '../../src/contract/portal';
export type * from '../../src/contract/schemas/index';
export * from '../../src/contract/phrases/verdicts';
export * from '../../src/contract/wording';
