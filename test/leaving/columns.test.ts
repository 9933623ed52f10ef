import { CLEARED_ELSEWHERE, ID_PLACES } from '../../src/admin/leaving/id-places.js';
import { describeOnEmbedded } from '../support/databases.js';

// These hold no account's or subject's id, apart from a reason, which forgetting leaves as it is.
// A column that can hold one belongs in src/admin/leaving/id-places.ts instead.
const WITHOUT_IDS = {
  calls:
    'skill pool plan protocol outcome irregular_outcome task_id quantities credential paid_from rule',
  meters: 'pool token_plan',
  running_calls: 'id pool replica',
  usage_days: 'pool',
  daily_totals: 'skill pool plan latencies',
  pending_totals: 'skill pool plan outcome',
  credits: 'written_until refund_of',
  refunds: 'call_id credential skill pool plan protocol outcome',
  unreached_calls: 'pool',
  clock_steps: 'pool',
  erasures: 'pool',
  retry_keys: 'call_id',
  tasks: 'id skill state call_id',
  accounts: 'plan plan_beneath retention',
  legal_holds: 'reason placed_by',
  overrides: 'scope pool limits reason',
  changes: 'operator role token_id action reason',
  feed_pages: 'feed',
  seals: 'statement mac',
  seal_pages: 'id source salt',
  verifications: 'id report mac',
  thresholds: 'pool period',
  subscriptions: 'id webhook feed url_digest error',
  deliveries: 'id subscription_id',
  dropped_entries: 'subscription_id cause',
  api_keys: 'id hash plan role skills replaced_by created_by',
  grants: 'id resource services key_ids issuer',
  revoked_tokens: 'jti',
  gateway_state: 'unit',
  revision_stamps: 'counter stamp',
  approvals: 'id skill rule status task_id reason call_id decided_by',
  mask_counts: 'rule',
  replicas: 'id name version problem warnings',
  portal_sessions: 'id digest key_id issuer',
  operator_sessions: 'id digest subject name claimed',
  forgotten_ids: 'key_check salt subject',
  file_terms: 'version',
};

describeOnEmbedded('the places where ids live', (databases) => {
  test('every column that could hold an id, or a digest of one, has been considered', async () => {
    const { rows } = await (
      await databases.open()
    ).adminPool.query(`
      SELECT table_name || '.' || column_name AS name FROM information_schema.columns
      WHERE table_schema = 'public' AND table_name <> '_prisma_migrations'
        AND udt_name ~ 'text|char|uuid|bytea|json'`);
    const named = (table, columns) => columns.map((column) => `${table}.${column}`);
    const declared = [
      ...ID_PLACES.flatMap(({ table, columns }) => named(table, Object.keys(columns))),
      ...Object.values(CLEARED_ELSEWHERE).flat(),
      ...Object.entries(WITHOUT_IDS).flatMap(([table, list]) => named(table, list.split(' '))),
    ];
    expect(rows.map(({ name }) => name).sort()).toEqual(declared.sort());
  });
});
