-- Recording what `admit` has decided.

-- What a batch adds to one meter. `location` is the meter's ctid.
CREATE TYPE versioned.advance AS (location tid, calls integer, stamp timestamptz, token_plan text);

-- Refusals that are alike and in the same second get the same id, and so share a row.
CREATE FUNCTION versioned.refusal_id(likeness text, clock timestamptz) RETURNS uuid
LANGUAGE sql STABLE AS $$
  SELECT encode(set_byte(set_byte(substr(
    sha256(convert_to(likeness || floor(date_part('epoch', clock))::bigint::text, 'UTF8')),
    1, 16), 6, 128), 8, 128), 'hex')::uuid
$$;

-- `refusals` is null for the attempts that were not refused. A row that has entered the feed is
-- closed. Refusals that would share it, as after a clock step, are written again with a `salt`.
CREATE FUNCTION versioned.record_refusals(
  attempts versioned.attempt[], refusals text[], clock timestamptz, salt text DEFAULT ''
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  slot integer;
  late text[];
BEGIN
  FOR slot IN
    WITH alike AS (
      SELECT account, subject, client, credential, skill, pool, plan, protocol, hold, refusal,
             by_rule, count(*) AS count, array_agg(ordinality) AS slots, versioned.refusal_id(salt ||
               ROW(account, subject, client, credential, skill, pool, plan, protocol, hold, refusal,
                   by_rule)::text, clock) AS id
      FROM (SELECT *, refusals[ordinality] AS refusal FROM unnest(attempts) WITH ORDINALITY) a,
           LATERAL (SELECT CASE WHEN refusal IN ('denied', 'approval_required') THEN rule END) r (by_rule)
      WHERE refusal IS NOT NULL
      GROUP BY account, subject, client, credential, skill, pool, plan, protocol, hold, refusal,
               by_rule
    ), written AS (
      INSERT INTO calls AS c (at, id, count, refused, irregular_outcome, hold, rule,
                              account, subject, client, credential, skill, pool, plan, protocol, outcome)
      SELECT clock, id, count, true, refusal, hold, by_rule,
             account, subject, client, credential, skill, pool, plan, protocol, refusal
      FROM alike
      ON CONFLICT (account, id) WHERE refused DO UPDATE SET count = c.count + excluded.count
      WHERE c.is_closed IS NULL
      RETURNING id
    ), pending AS (
      INSERT INTO pending_totals (day, count, account, skill, pool, plan, outcome, at, id)
      SELECT utc_day(clock), count, account, skill, pool, plan, refusal, clock, id
      FROM alike WHERE (id IN (SELECT id FROM written)) IS TRUE
    )
    SELECT unnest(slots) FROM alike WHERE id NOT IN (SELECT id FROM written)
  LOOP
    late[slot] := refusals[slot];
  END LOOP;
  IF late IS NOT NULL THEN
    PERFORM versioned.record_refusals(attempts, late, clock, gen_random_uuid()::text);
  END IF;
END $$;

-- `numbers` and `stamps` are null for the attempts that were not admitted. `advanced` is how many
-- meters were updated.
CREATE FUNCTION versioned.record_admissions(
  attempts versioned.attempt[], numbers bigint[], stamps timestamptz[],
  fundings versioned.funding[], advances versioned.advance[], clock timestamptz, OUT advanced integer
) LANGUAGE plpgsql AS $$
BEGIN
  WITH decided AS (
    SELECT id, task_id, account, subject, client, credential, skill, pool, plan, protocol, hold,
           replica, lifetime_ms, tag, retry_key, body IS NOT NULL OR task_id IS NOT NULL AS has_task,
           numbers[ordinality] AS number, stamps[ordinality] AS at,
           stamps[ordinality] + versioned.ms(lifetime_ms) AS deadline,
           fundings[ordinality] AS funding
    FROM unnest(attempts) WITH ORDINALITY a WHERE numbers[ordinality] IS NOT NULL
  ), new_calls AS (
    INSERT INTO calls (at, id, task_id, number, deadline, refused, hold,
                       account, subject, client, credential, skill, pool, plan, protocol, outcome)
    SELECT at, id, task_id, number, deadline, false, hold,
           account, subject, client, credential, skill, pool, plan, protocol, 'running'
    FROM decided
  ), new_running AS (
    INSERT INTO running_calls (id, at, deadline, lifetime_ms, account, subject, pool,
                               day, hold, replica, has_task, tag, retry_key,
                               credit_hold, credits_at, budget, budget_from, budget_to)
    SELECT id, at, deadline, lifetime_ms, account, subject, pool, utc_day(at), hold, replica,
           has_task, tag, CASE WHEN tag IS NOT NULL THEN retry_key END,
           coalesce((funding).credit_hold, 0), CASE WHEN (funding).credit_hold > 0 THEN clock END,
           (funding).budget, (funding).budget_from, (funding).budget_to
    FROM decided
  ), new_keys AS (
    INSERT INTO retry_keys (key, call_id, call_at, deadline, account, subject)
    SELECT retry_key, id, at, deadline, account, subject
    FROM decided WHERE retry_key IS NOT NULL AND tag IS NULL
  )
  UPDATE meters m SET
    last_number = last_number + calls, last_at = CASE WHEN calls > 0 THEN stamp ELSE last_at END,
    day_count = day_count + calls, month_count = month_count + calls,
    seen_at = clock, token_plan = a.token_plan
  FROM unnest(advances) a WHERE m.ctid = a.location;
  GET DIAGNOSTICS advanced = ROW_COUNT;
END $$;

-- Creates the meter for an account's first attempt in a pool, and returns its ctid.
CREATE FUNCTION versioned.add_meter(of_account text, of_pool text, clock timestamptz, OUT location tid)
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO accounts (id, created_at) VALUES (of_account, clock) ON CONFLICT DO NOTHING;
  INSERT INTO meters (account, pool, last_number, day, day_count, month_count, seen_at)
  VALUES (of_account, of_pool, 0, utc_day(clock), 0, 0, clock) RETURNING ctid INTO location;
END $$;

-- Starts a meter's count of a new day, and of a new month if it is one. Returns its new ctid.
CREATE FUNCTION versioned.start_day(of_account text, of_pool text, today date, OUT location tid)
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO usage_days AS d (account, subject, day, pool, calls, cost)
  SELECT account, '', day, pool, day_count, 0 FROM meters
  WHERE account = of_account AND pool = of_pool AND day_count > 0
  ON CONFLICT (account, subject, day, pool) DO UPDATE SET calls = d.calls + excluded.calls;
  UPDATE meters
  SET day = today, day_count = 0, month_count = month_count * same_month(day, today)::integer
  WHERE account = of_account AND pool = of_pool RETURNING ctid INTO location;
END $$;

-- Stores the tasks of the long work that was admitted, so that callers can poll them at once.
CREATE FUNCTION versioned.store_working_tasks(attempts versioned.attempt[], stamps timestamptz[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                     context_id, body)
  SELECT id, stamps[ordinality], stamps[ordinality], false,
         account, subject, skill, 'working', context_id, body
  FROM unnest(attempts) WITH ORDINALITY
  WHERE body IS NOT NULL AND task_id IS NULL AND stamps[ordinality] IS NOT NULL;
END $$;

-- Sets a task that awaits input to working, with the attempt as its answer. False if the task has
-- been answered, canceled or erased since it was read, or has expired. The account's lock orders
-- this against an erasure; the row's own lock orders it against a cancel and the purge.
CREATE FUNCTION versioned.take_turn(a versioned.attempt, stamp timestamptz, oldest timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  UPDATE tasks t
  SET state = 'working', reason = NULL, sealed = false, updated_at = stamp,
      -- With the retention `none` the answer is not stored. The question stays until the turn ends,
      -- as the task waits again if the answer never reaches its skill.
      body = coalesce(nullif(a.body, ''), t.body),
      call_id = a.id, call_at = stamp,
      -- A round with no retry key answers for a request that is still open, and is still owed.
      tag = CASE WHEN a.is_later_round AND a.retry_key IS NULL THEN t.tag END,
      retry_key = CASE WHEN a.is_later_round AND a.retry_key IS NULL THEN t.retry_key END
  WHERE t.id = a.task_id AND t.account = a.account
    -- IS TRUE keeps the planner to the primary key.
    AND (t.subject = a.subject AND t.updated_at > oldest) IS TRUE
    AND t.state = 'input-required' AND coalesce(t.call_id, t.id) = a.follows
    AND (SELECT is_erased FROM versioned.find_call(t.created_at, t.id)) IS FALSE;
  RETURN FOUND;
END $$;
