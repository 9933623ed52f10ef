-- The body of an A2A agent's task begins with a fixed-length key for its context, and then the
-- agent's own id for that context. No other task is in this index.
CREATE INDEX tasks_by_agent_context ON tasks (account, subject, left(body, 41), created_at)
  WHERE left(body, 16) = '{"agentContext":';
