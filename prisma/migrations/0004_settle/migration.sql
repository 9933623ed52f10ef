-- How a call ended. src/quota/ledger-records.ts writes these fields in this order.
CREATE TYPE settlement AS (
  id uuid,
  at timestamptz,
  account text COLLATE "C",
  outcome text,
  reason text,
  context_id text,
  body text -- null when it is ended from outside: a cancel, or its gateway is gone
);

CREATE FUNCTION task_state(outcome text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN outcome IN ('completed', 'canceled') THEN outcome ELSE 'failed' END
$$;

-- Ends a batch of calls. The first final state wins: only the settlements that ended their call
-- get a decision, whose `clock` is when it ended. The caller holds the accounts' locks.
CREATE FUNCTION settle(settlements settlement[], clock timestamptz)
RETURNS SETOF decision LANGUAGE plpgsql AS $$
DECLARE
  slots integer[];
  pools text[];
  ends timestamptz[];
  has_irregular boolean;
BEGIN
  WITH ended AS (
    UPDATE calls c
    SET outcome = s.outcome, irregular = s.outcome <> 'completed',
        duration_ms = greatest(0, epoch_ms(least(clock, c.deadline)) - epoch_ms(c.at))
    FROM unnest(settlements) WITH ORDINALITY s
    WHERE c.at = s.at AND c.id = s.id AND c.outcome = 'running'
    RETURNING s.ordinality::integer AS slot, s.reason, s.context_id, s.body,
              c.id, c.at, c.account, c.subject, c.skill, c.pool, c.outcome, c.irregular, c.erased,
              c.at + c.duration_ms * INTERVAL '1 ms' AS ended_at
  ), stored AS (
    INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                       context_id, reason, body)
    SELECT id, at, ended_at, true, account, subject, skill, task_state(outcome),
           context_id, reason, body
    FROM ended WHERE body IS NOT NULL AND NOT erased
    ON CONFLICT (id, account) DO UPDATE SET
      updated_at = excluded.updated_at, sealed = true, state = excluded.state,
      reason = excluded.reason, body = excluded.body
  )
  SELECT array_agg(slot), array_agg(pool), array_agg(ended_at), bool_or(irregular)
  INTO slots, pools, ends, has_irregular FROM ended;

  IF has_irregular THEN
    WITH ended AS (
      SELECT s.id, s.account, s.outcome, s.reason, s.body IS NULL AS from_outside,
             utc_day(s.at) AS day, e.pool, e.ended_at
      FROM unnest(slots, pools, ends) e (slot, pool, ended_at)
      JOIN unnest(settlements) WITH ORDINALITY s ON s.ordinality = e.slot
    ), closed AS (
      -- Left unsealed: the replica that runs it still holds the parts that were streamed.
      UPDATE tasks t SET state = task_state(e.outcome), reason = e.reason, updated_at = e.ended_at
      FROM ended e WHERE e.from_outside AND t.id = e.id AND t.account = e.account
    ), refunds AS (
      SELECT account, pool, array_agg(day) AS days FROM ended
      WHERE outcome IN ('failed', 'unavailable') GROUP BY account, pool
    )
    UPDATE meters m
    SET day_count = m.day_count - (SELECT count(*) FROM unnest(r.days) d WHERE d = m.day),
        month_count = m.month_count
          - (SELECT count(*) FROM unnest(r.days) d WHERE same_month(d, m.day))
    FROM refunds r WHERE m.account = r.account AND m.pool = r.pool;
  END IF;

  RETURN QUERY
  SELECT slot, 'settled', NULL::uuid, NULL::float8, epoch_ms(ended_at), NULL::float8,
         NULL::float8, NULL::float8, NULL::float8, NULL::float8, NULL::float8,
         NULL::float8, NULL::float8, NULL::float8
  FROM unnest(slots, ends) e (slot, ended_at);
END $$;
