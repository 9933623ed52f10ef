// Every place in the database where an account's or a person's id can be. Forgetting goes through
// them in this order. test/leaving/columns.test.ts fails when a new column has not been considered.
// Operators' names are left alone, or an admin could leave the record of changes by being forgotten.

import type { SealedTable } from '../../contract/schemas/index.js';

/**
 * What a column holds.
 * - `owner`: the account that the row belongs to. `member`: that account's subject, or nothing.
 * - `id`: another id that may equal a forgotten one, such as a client's.
 * - `label`: free text about the row's owner, which is dropped, and may mention other members.
 * - `text`: text that has to stay, and may mention an id.
 * - `change`: a part of a record of a change, whose meaning depends on its action.
 */
export type Holding = 'owner' | 'member' | 'id' | 'label' | 'text' | 'change';

export interface IdPlace {
  table: string;
  columns: Record<string, Holding>;
  /** The columns of an index, with their types, by which an account's rows are walked. */
  order: Record<string, string>;
  /** The index does not begin with the account, or other accounts' rows may hold the id too. */
  walksAll?: true;
  /** Limits the place to some of the table's rows. */
  only?: string;
  /** Its rows are deleted, and not renamed. */
  isDeleted?: true;
  sealedAs?: SealedTable;
}

const OWNER = { account: 'owner' } as const;
const MEMBER = { ...OWNER, subject: 'member' } as const;
const ANY_ID = { id: 'text' };

export const ID_PLACES: IdPlace[] = [
  // Credits and changes come first. Finding members' ids in them requires the original ids, which
  // are read from the later tables, so those must not have been renamed yet.
  { table: 'credits', columns: { ...OWNER, id: 'text' }, order: { number: 'integer' } },
  {
    table: 'changes',
    columns: {
      ...OWNER,
      shown_accounts: 'id',
      target: 'change',
      before: 'change',
      after: 'change',
    },
    order: { id: 'bigint' },
    walksAll: true,
    sealedAs: 'changes',
  },
  {
    table: 'calls',
    columns: { ...MEMBER, client: 'id' },
    order: { pool: 'text', refused: 'boolean', at: 'timestamptz' },
    sealedAs: 'calls',
  },
  {
    table: 'refunds',
    columns: { ...MEMBER, client: 'id' },
    order: { call_id: 'uuid' },
    walksAll: true,
    sealedAs: 'refunds',
  },
  {
    table: 'api_keys',
    columns: { ...MEMBER, name: 'label' },
    order: ANY_ID,
    walksAll: true,
  },
  {
    table: 'grants',
    columns: { ...MEMBER, claims: 'label', client: 'text', client_name: 'text' },
    order: { created_at: 'timestamptz', id: 'text' },
  },
  { table: 'portal_sessions', columns: MEMBER, order: { subject: 'text' }, isDeleted: true },
  { table: 'suspended_members', columns: MEMBER, order: { subject: 'text' } },
  { table: 'usage_days', columns: MEMBER, order: { subject: 'text', day: 'date' } },
  { table: 'thresholds', columns: MEMBER, order: { subject: 'text' } },
  {
    table: 'daily_totals',
    columns: OWNER,
    order: { day: 'date', account: 'text' },
    walksAll: true,
  },
  { table: 'meters', columns: OWNER, order: { pool: 'text' } },
  { table: 'unreached_calls', columns: OWNER, order: { pool: 'text', block: 'bigint' } },
  { table: 'clock_steps', columns: OWNER, order: { pool: 'text', last_number: 'bigint' } },
  { table: 'erasures', columns: MEMBER, order: { pool: 'text', subject: 'text' }, isDeleted: true },
  { table: 'folder_erasures', columns: OWNER, order: { account: 'text' }, isDeleted: true },
  {
    table: 'overrides',
    columns: { target: 'owner' },
    order: { pool: 'text' },
    only: "scope = 'account'",
  },
  { table: 'forgotten_ids', columns: OWNER, order: { account_digest: 'text' }, walksAll: true },
  { table: 'file_terms', columns: { terms: 'change' }, order: { id: 'boolean' }, walksAll: true },
  { table: 'accounts', columns: { id: 'owner' }, order: ANY_ID },
];

/** The other columns that hold an id, or a digest of one, by the step that clears them. */
export const CLEARED_ELSEWHERE: Record<string, string[]> = {
  'erasing, which deletes the rows': [
    'tasks.account',
    'tasks.subject',
    'retry_keys.account',
    'retry_keys.subject',
    'retry_keys.key',
    'approvals.account',
    'approvals.subject',
    'approvals.client',
    'approvals.request_key',

    'tasks.body',
    'tasks.reason',
    'tasks.context_id',
    'tasks.tag',
    'tasks.retry_key',
    'approvals.body',
  ],
  'ending or handing over the running calls': [
    'running_calls.account',
    'running_calls.subject',
    'running_calls.tag',
    'running_calls.retry_key',
    'pending_totals.account',
  ],
  'refusing to forget under a hold': ['legal_holds.account', 'legal_holds.subject'],
  'deleting the sessions': ['portal_sessions.claims'],
  'dropping digests that could confirm a guess': ['member_calls.member', 'deliveries.digest'],
  "sealing, which replaces a refusal's id and each row's digest": [
    'calls.id',
    'pending_totals.id',
    'feed_pages.ids',
    'seal_pages.entries',
  ],
  'the purge, once the digests are not needed': [
    'forgotten_ids.account_digest',
    'forgotten_ids.subject_digest',
    'forgotten_ids.folder_digest',
  ],
};
