-- An account's own retention as it was written, and in milliseconds, with 0 for `none`.
ALTER TABLE accounts ADD retention text, ADD retention_ms bigint;
CREATE INDEX accounts_with_retention ON accounts (id) INCLUDE (retention_ms)
  WHERE retention_ms IS NOT NULL;

-- Counts the changes of accounts' retentions and the releases of holds. After either, the purge
-- looks again at the rows that it has passed over.
ALTER TABLE gateway_state ADD retention_revision bigint NOT NULL DEFAULT 0;

CREATE TABLE legal_holds (
  account   text COLLATE "C" NOT NULL,
  subject   text COLLATE "C" NOT NULL, -- empty for the whole account
  placed_at timestamptz(3) NOT NULL DEFAULT now(),
  placed_by text NOT NULL,
  reason    text,
  PRIMARY KEY (account, subject)
);

-- Whatever deletes shares this advisory lock, and placing a hold takes it alone.
CREATE FUNCTION legal_holds_lock_key() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT 7270737834::bigint $$;

-- True for content that the retention `none` stores only while someone waits for it.
ALTER TABLE tasks ADD is_awaited boolean;
ALTER TABLE approvals ADD is_awaited boolean;
-- If this named `state` or `updated_at`, each update of any task would write to all of its indexes.
CREATE INDEX tasks_awaited ON tasks (id) WHERE is_awaited;
CREATE INDEX approvals_awaited ON approvals (ends_at) WHERE is_awaited AND body IS NOT NULL;
