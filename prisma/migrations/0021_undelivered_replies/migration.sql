-- An MCP call has no idempotency key, so it is retried only if its reply was not delivered.
ALTER TABLE running_calls
  ADD tag text COLLATE "C", -- names the MCP request that waits for the reply
  ADD retry_key uuid;       -- a hash of that request's content; null once it has stopped waiting

CREATE INDEX running_calls_by_retry_key ON running_calls (account, retry_key)
WHERE retry_key IS NOT NULL;

-- When the call ends, both move to its task, as a cancel or a hang-up may come after that.
ALTER TABLE tasks ADD tag text COLLATE "C", ADD retry_key uuid;
