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

-- What an outcome other than `completed` takes beyond the ledger and a stored answer.
CREATE FUNCTION settle_irregular(s settlement, of_pool text, ended_at timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF s.body IS NULL THEN
    -- Left unsealed: the replica that runs it still holds the parts that were streamed.
    UPDATE tasks SET state = task_state(s.outcome), reason = s.reason, updated_at = ended_at
    WHERE id = s.id;
  END IF;
  IF s.outcome IN ('failed', 'unavailable') THEN
    UPDATE meters SET day_count = day_count - (day = utc_day(s.at))::integer,
                      month_count = month_count - same_month(day, utc_day(s.at))::integer
    WHERE account = s.account AND pool = of_pool;
  END IF;
END $$;

-- Ends a batch of calls. The first final state wins: only the settlements that ended their call
-- get a decision, whose `clock` is when it ended. The caller holds the accounts' locks, so no row
-- moves between being found and being updated.
CREATE FUNCTION settle(settlements settlement[], clock timestamptz)
RETURNS SETOF decision LANGUAGE plpgsql AS $$
DECLARE
  r record;
  answer decision;
BEGIN
  answer.verdict := 'settled';
  FOR r IN
    WITH ended AS (
      UPDATE calls c
      SET outcome = s.outcome, irregular_outcome = nullif(s.outcome, 'completed'),
          duration_ms = greatest(0, epoch_ms(least(clock, c.deadline)) - epoch_ms(c.at))
      FROM unnest(settlements) WITH ORDINALITY s, find_call(s.at, s.id) found_call
      WHERE c.ctid = found_call.location AND found_call.outcome = 'running'
      RETURNING s.ordinality::integer AS slot, s.reason, s.context_id, s.body,
                c.id, c.at, c.account, c.subject, c.skill, c.pool, c.outcome,
                c.erased, c.at + c.duration_ms * INTERVAL '1 ms' AS ended_at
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
    SELECT slot, pool, outcome, ended_at FROM ended
  LOOP
    IF r.outcome <> 'completed' THEN
      PERFORM settle_irregular(settlements[r.slot], r.pool, r.ended_at);
    END IF;
    answer.slot := r.slot;
    answer.clock := epoch_ms(r.ended_at);
    RETURN NEXT answer;
  END LOOP;
END $$;
