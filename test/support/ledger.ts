import { randomUUID } from 'node:crypto';
import { byKind } from '../../src/contract/limits.js';
import { LedgerStore } from '../../src/metering/ledger/ledger-store.js';
import { Ledger } from '../../src/metering/ledger/ledger.js';
import { silentLog } from './databases.js';

const DAY = 86_400_000;

/** The limiter's SQL, driven directly at times that the test chooses. */
export function ledgerOn(database, taskRetentionMs = DAY, client = database.hotPool) {
  const store = new LedgerStore(database);
  const options = { taskRetentionMs };
  const commit = (batch, at) =>
    store.commitBatch(
      client,
      { settlements: [], attempts: [], ...batch },
      { ...options, fixedClock: new Date(at) },
    );
  return {
    store,
    options,
    commit,
    /** Resolves to the decision, with the key that `settle` takes. */
    async admit(fields, at) {
      const attempt = attemptOf(fields, at);
      const decision = (await commit({ attempts: [attempt] }, at)).decisions.get(0);
      return { ...decision, key: { id: attempt.id, at: decision.at, account: attempt.account } };
    },
    /** Resolves to whether this ended the call. */
    async settle(key, outcome, at, fields) {
      const content = { contextId: 'context', body: '{}' };
      const { ends } = await commit({ settlements: [{ ...key, outcome, content, ...fields }] }, at);
      return ends.size === 1;
    },
  };
}

/** A replica's Ledger, which batches, and goes by the database's clock. */
export function newLedger(database, { countBatch = () => {}, log = silentLog } = {}) {
  const catalog = { current: { retention: { tasks: DAY }, webhooks: [] } };
  return new Ledger(database, new LedgerStore(database), catalog, { countBatch }, log);
}

export function attemptOf(fields, at) {
  const time = at.toString(16).padStart(12, '0');
  return {
    id: `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`,
    account: 'account',
    subject: fields.account ?? 'account',
    client: null,
    credential: null,
    skill: 'skill',
    pool: 'default',
    plan: 'pro',
    tokenPlan: 'pro',
    protocol: 'a2a-0.3',
    lifetimeMs: 64_000,
    retryKey: null,
    ...fields,
    limits: fields.limits === null ? null : limitsFrom(fields.limits ?? {}),
    totalLimits: limitsFrom(fields.totalLimits ?? {}),
  };
}

/** Limits from amounts by kind, such as `{ minute: 2, 'member concurrent': 1, 'cost day': 5 }`. */
export function limitsFrom(amounts) {
  const limits = Object.entries(amounts).map(([kind, amount]) => ({
    scope: kind.includes('member') ? 'member' : 'account',
    unit: kind.includes('cost') ? 'cost' : 'calls',
    window: kind.split(' ').at(-1),
    amount,
  }));
  return limits.sort(byKind);
}
