-- Indexes for operators' questions. None adds a btree entry to a call that completes, and none
-- names outcome or duration_ms, which would stop its update from being heap-only.

CREATE INDEX calls_irregular ON calls (irregular_outcome, at) WHERE irregular_outcome IS NOT NULL;

-- Which values each run of 32 pages may hold, so that a search for a rare one skips the rest.
-- Vacuum writes a run's summary once the run is full. Time goes by the minute, so that a summary
-- seldom changes when its pages are reused after a purge.
CREATE INDEX calls_by_block ON calls USING brin (
  date_bin(INTERVAL '1 minute', at, TIMESTAMPTZ '2000-01-01 00:00Z'),
  subject  text_bloom_ops (n_distinct_per_range = 700, false_positive_rate = 0.001),
  client   text_bloom_ops (n_distinct_per_range = 100, false_positive_rate = 0.001),
  skill    text_bloom_ops (n_distinct_per_range = 32, false_positive_rate = 0.001),
  pool     text_bloom_ops (n_distinct_per_range = 16, false_positive_rate = 0.001),
  plan     text_bloom_ops (n_distinct_per_range = 16, false_positive_rate = 0.001),
  protocol text_bloom_ops (n_distinct_per_range = 16, false_positive_rate = 0.001)
) WITH (pages_per_range = 32, autosummarize = on);

CREATE INDEX accounts_by_creation ON accounts (created_at, id);

CREATE INDEX changes_by_account ON changes (account, id) WHERE account IS NOT NULL;
CREATE INDEX changes_by_shown_account ON changes USING gin (shown_accounts);
CREATE INDEX changes_by_action ON changes (action, id);
-- Who read this task? For these actions, target lists the tasks that were shown.
CREATE INDEX changes_by_task ON changes USING gin (string_to_array(target, ' '))
  WHERE action IN ('tasks.read', 'tasks.list', 'tasks.search', 'tasks.export');
