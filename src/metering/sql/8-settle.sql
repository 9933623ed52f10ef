-- Ending calls, and storing their tasks. The tasks' bodies come in an array of their own, `bodies`,
-- because each step of a statement would copy a body that was part of its settlement's row.

-- The answer to a settlement that ended its call: when, in milliseconds, and what it was charged.
CREATE TYPE versioned.ending AS (slot integer, at float8, cost bigint);

-- A sum that ignores a null, and is null only if both terms are.
CREATE FUNCTION versioned.plus(one numeric, other numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(one + other, one, other) $$;

-- Takes a call that is not billable out of the counts of its day and month.
CREATE FUNCTION versioned.uncount_call(of_account text, of_pool text, counted_on date)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  is_past boolean;
BEGIN
  UPDATE meters SET day_count = day_count - (day = counted_on)::integer,
                    month_count = month_count - same_month(day, counted_on)::integer
  WHERE account = of_account AND pool = of_pool RETURNING day <> counted_on INTO is_past;
  IF is_past THEN
    UPDATE usage_days SET calls = calls - 1
    WHERE account = of_account AND subject = '' AND day = counted_on AND pool = of_pool;
  END IF;
END $$;

-- Takes a call that never reached its skill out of the rolling windows, by setting its bit in a
-- block of 1,024 call numbers. Returns its row in member_calls, if it had one.
CREATE FUNCTION versioned.mark_unreached(
  of_account text, of_pool text, of_subject text, number bigint, at timestamptz
) RETURNS member_calls[] LANGUAGE plpgsql AS $$
DECLARE
  m meters;
  copy member_calls;
  through_block bigint; -- the unreached calls in this call's block and the earlier ones
BEGIN
  UPDATE meters SET unreached_count = unreached_count + 1,
                    last_unreached_number = greatest(last_unreached_number, number)
  WHERE account = of_account AND pool = of_pool RETURNING * INTO m;

  WITH later AS (
    UPDATE unreached_calls SET earlier = earlier + 1
    WHERE account = of_account AND pool = of_pool AND block > number / 1024 RETURNING earlier
  )
  SELECT coalesce(min(earlier), m.unreached_count) INTO through_block FROM later;

  INSERT INTO unreached_calls AS u (account, pool, block, bits, earlier, last_at)
  VALUES (of_account, of_pool, number / 1024, set_bit(0::bit(1024), (number % 1024)::integer, 1),
          through_block - 1, at)
  ON CONFLICT (account, pool, block) DO UPDATE SET
    bits = u.bits | excluded.bits, last_at = greatest(u.last_at, excluded.last_at);

  IF number > m.copied_number THEN
    RETURN NULL;
  END IF;
  DELETE FROM member_calls c
  WHERE c.member = versioned.member_key(of_account, of_pool, m.steps, of_subject)
    AND c.number = mark_unreached.number
    AND c.at = mark_unreached.at - versioned.ms(coalesce((
      SELECT shift_ms FROM clock_steps s
      WHERE s.account = of_account AND s.pool = of_pool AND s.last_number >= mark_unreached.number
      ORDER BY s.last_number LIMIT 1), 0))
  RETURNING * INTO copy;
  RETURN CASE WHEN FOUND THEN ARRAY[copy] END;
END $$;

-- The later rounds of an elicitation use no limit on calls. As soon as they are admitted, they are
-- taken out of the counts, and out of the rolling windows in the way that an unreached call is.
CREATE FUNCTION versioned.uncount_later_rounds(
  attempts versioned.attempt[], numbers bigint[], stamps timestamptz[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  a record;
BEGIN
  FOR a IN
    SELECT id, task_id, account, subject, pool,
           numbers[ordinality] AS number, stamps[ordinality] AS at
    FROM unnest(attempts) WITH ORDINALITY WHERE is_later_round AND stamps[ordinality] IS NOT NULL
  LOOP
    UPDATE calls SET unreached = true WHERE at = a.at AND id = a.id;
    UPDATE running_calls r
    SET is_later_round = true,
        tag = coalesce(t.tag, r.tag), retry_key = coalesce(t.retry_key, r.retry_key)
    FROM tasks t
    WHERE r.account = a.account AND r.scatter = uuid_hash(a.id) AND r.id = a.id
      AND t.id = a.task_id AND t.account = a.account;
    PERFORM versioned.uncount_call(a.account, a.pool, utc_day(a.at));
    PERFORM versioned.mark_unreached(a.account, a.pool, a.subject, a.number, a.at);
  END LOOP;
END $$;

-- For a call that has ended: seals its task with this body, or stores the missing task of a call
-- that was abandoned. Erased content stays erased.
CREATE FUNCTION versioned.store_late_content(s versioned.settlement, new_body text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  c record;
BEGIN
  SELECT * INTO c FROM versioned.find_call(s.at, s.id)
  WHERE account = s.account AND outcome <> 'running' AND NOT is_erased;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  UPDATE tasks SET body = coalesce(nullif(new_body, ''), body), sealed = true
  WHERE id = coalesce(c.task_id, s.id) AND coalesce(call_id, id) = s.id
    AND NOT sealed AND state <> 'working';
  IF NOT FOUND AND c.outcome = 'failed' AND c.task_id IS NULL THEN
    INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                       context_id, reason, body, cost)
    VALUES (s.id, s.at, c.ends_at, true, c.account, c.subject, c.skill, s.state,
            s.context_id, s.reason, new_body, c.cost)
    ON CONFLICT DO NOTHING;
  END IF;
END $$;

-- Flags the call for the replica that runs it, which alone knows what a cancel should cost.
CREATE FUNCTION versioned.ask_to_cancel(s versioned.settlement)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE running_calls SET is_cancel_asked = true
  WHERE account = s.account AND scatter = uuid_hash(s.id) AND id = s.id AND NOT is_cancel_asked;
END $$;

-- Stores a call's result in a task that exists already, because it is long work or a later turn.
-- The task may have content from before its retention became `none`. A blank result leaves that
-- content for the purge, which respects legal holds. Under a hold, a new question does not mark the
-- content as awaited, because the answer would then blank it.
CREATE FUNCTION versioned.replace_task(
  s versioned.settlement, new_body text, of_task uuid, ended_at timestamptz, charge bigint,
  new_tag text, new_retry_key uuid
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                     context_id, reason, body, cost, tag, retry_key, is_awaited)
  SELECT of_task, s.at, ended_at, true, account, subject, skill, s.state,
         s.context_id, s.reason, new_body, charge, new_tag, new_retry_key, s.is_awaited
  FROM versioned.find_call(s.at, s.id)
  ON CONFLICT (id, account) DO UPDATE SET
    updated_at = excluded.updated_at, sealed = true, state = excluded.state,
    body = CASE WHEN new_body = '' AND tasks.is_awaited IS NULL THEN tasks.body ELSE new_body END,
    context_id = CASE WHEN new_body = '' AND tasks.is_awaited IS NULL THEN tasks.context_id
                      ELSE s.context_id END,
    is_awaited = CASE
      WHEN new_body = '' THEN NULL
      WHEN s.is_awaited IS NULL THEN tasks.is_awaited
      WHEN s.state = 'input-required' AND tasks.is_awaited IS NULL AND octet_length(tasks.body) > 0
           AND EXISTS (SELECT FROM legal_holds h
                       WHERE h.account = tasks.account AND h.subject IN ('', tasks.subject)) THEN NULL
      ELSE s.is_awaited END,
    reason = excluded.reason, cost = versioned.plus(tasks.cost, excluded.cost),
    tag = excluded.tag, retry_key = excluded.retry_key;
END $$;

-- Ends a batch of calls. The first final state wins: only the settlements that ended their call
-- get an answer. The caller holds the lock of every account that is not `busy`, so no row's ctid
-- changes between being found and being used.
CREATE FUNCTION versioned.settle(
  settlements versioned.settlement[], bodies text[], payments versioned.payment[], busy text[],
  clock timestamptz
) RETURNS versioned.ending[] LANGUAGE plpgsql AS $$
DECLARE
  r record;
  endings versioned.ending[] := '{}';
  unreached member_calls[];
BEGIN
  FOR r IN
    WITH ended AS (
      UPDATE calls c
      SET outcome = s.outcome, irregular_outcome = nullif(s.outcome, 'completed'),
          duration_ms = greatest(0, epoch_ms(least(clock, c.deadline)) - epoch_ms(c.at)),
          -- No charge is above its hold, which is what keeps every budget.
          cost = CASE WHEN running.hold IS NOT NULL
                      THEN least(s.cost, running.hold) * s.is_billable::integer END,
          credited = payments[s.ordinality].credited, paid_from = payments[s.ordinality].paid_from,
          cost_estimated = nullif(s.is_billable AND s.cost_estimated, false),
          -- A later round may add to its task's cost, but is never counted as a call.
          billable = s.is_billable AND NOT running.is_later_round,
          unreached = s.is_unreached OR running.is_later_round,
          quantities = s.quantities
      FROM unnest(settlements) WITH ORDINALITY s, versioned.find_call(s.at, s.id) found_call,
           LATERAL (SELECT ctid AS location, day, hold, has_task, is_later_round, retry_key,
                           CASE WHEN retry_key IS NOT NULL THEN tag END AS tag
                    FROM running_calls
                    WHERE account = s.account AND scatter = uuid_hash(s.id) AND id = s.id
                    LIMIT 1) running
      WHERE c.ctid = found_call.location AND c.tableoid = found_call.relation
        AND found_call.outcome = 'running' AND found_call.account = s.account
        AND s.kind = 'ending' AND s.account <> ALL (busy)
      RETURNING s.ordinality::integer AS slot, c.billable AS is_billable,
                c.unreached AS is_unreached, running.is_later_round, s.state, s.reason,
                s.context_id, s.is_awaited, found_call.is_erased, running.location, running.day,
                running.has_task, running.tag, running.retry_key,
                c.id, coalesce(c.task_id, c.id) AS task_id, c.at, c.number, c.account, c.subject,
                c.skill, c.pool, c.plan, c.outcome, c.cost, c.credited, c.duration_ms,
                c.at + versioned.ms(c.duration_ms) AS ended_at
    ), no_longer_running AS (
      DELETE FROM running_calls WHERE ctid = ANY (ARRAY(SELECT location FROM ended))
    ), used AS (
      INSERT INTO usage_days AS d (account, subject, day, pool, calls, cost, credited)
      SELECT account, subject, day, pool, sum(calls), coalesce(sum(cost), 0), coalesce(sum(credited), 0)
      FROM (
        SELECT account, subject, day, pool, is_billable::integer AS calls, cost, credited
        FROM ended WHERE is_billable OR cost > 0
        UNION ALL SELECT account, '', day, pool, 0, cost, credited FROM ended WHERE cost > 0
      ) shares GROUP BY account, subject, day, pool
      ON CONFLICT (account, subject, day, pool) DO UPDATE SET
        calls = d.calls + excluded.calls, cost = d.cost + excluded.cost,
        credited = d.credited + excluded.credited
    ), pending AS (
      INSERT INTO pending_totals (day, count, cost, duration_ms, account, skill, pool, plan, outcome,
                                  at, id, billable, unreached, credited)
      SELECT utc_day(at), 1, cost, duration_ms, account, skill, pool, plan, outcome,
             at, id, is_billable, is_unreached, credited
      FROM ended
    ), stored AS (
      INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                         context_id, reason, body, cost, tag, retry_key, is_awaited)
      SELECT task_id, at, ended_at, true, account, subject, skill, state, context_id, reason,
             bodies[slot], cost, tag, retry_key, is_awaited
      FROM ended WHERE context_id IS NOT NULL AND NOT is_erased AND NOT has_task
    )
    SELECT slot, is_billable, is_unreached, is_later_round, state, reason,
           -- Most calls need nothing that the loop does.
           is_billable AND NOT is_unreached AND NOT has_task AND context_id IS NOT NULL AS is_done,
           context_id IS NULL AS is_from_outside,
           has_task AND NOT is_erased AS replaces_task,
           id, task_id, at, number, account, subject, pool, day, cost, ended_at, tag, retry_key
    FROM ended
  LOOP
    endings := endings || ROW(r.slot, epoch_ms(r.ended_at), r.cost)::versioned.ending;
    CONTINUE WHEN r.is_done;
    IF r.is_from_outside THEN
      -- Left unsealed: the replica that ran it may come back with the parts that were streamed.
      UPDATE tasks SET state = r.state, reason = r.reason, updated_at = r.ended_at,
                       cost = versioned.plus(cost, r.cost)
      WHERE id = r.task_id;
    ELSIF r.replaces_task THEN
      PERFORM versioned.replace_task(
        settlements[r.slot], bodies[r.slot], r.task_id, r.ended_at, r.cost, r.tag, r.retry_key);
    END IF;
    IF NOT r.is_billable AND NOT r.is_later_round THEN
      PERFORM versioned.uncount_call(r.account, r.pool, r.day);
    END IF;
    IF r.is_unreached AND NOT r.is_later_round THEN
      unreached := unreached
        || versioned.mark_unreached(r.account, r.pool, r.subject, r.number, r.at);
    END IF;
    IF (settlements[r.slot]).is_unreached THEN
      PERFORM versioned.give_back_approval(r.id, clock);
    END IF;
  END LOOP;

  IF unreached IS NOT NULL THEN
    PERFORM versioned.remove_member_calls(unreached);
  END IF;
  IF cardinality(endings) < cardinality(settlements) THEN
    PERFORM CASE WHEN s.kind = 'cancel_request' THEN versioned.ask_to_cancel(settlements[ordinality])
                 ELSE versioned.store_late_content(settlements[ordinality], bodies[ordinality]) END
    FROM unnest(settlements) WITH ORDINALITY s
    WHERE s.kind <> 'ending' AND s.account <> ALL (busy);
  END IF;
  RETURN endings;
END $$;
