-- Recognising a retry. There are two kinds of attempt:
-- - One without a tag has an idempotency key of its caller's choice. Its call gets a row in
--   retry_keys when it is admitted, and any number of retries may find that row.
-- - One with a tag has only its content for a key, and a caller may mean to repeat that. Its call
--   gets a row only if its reply is not delivered, and the retry that finds the row deletes it.
--
-- A reply is owed to one request at a time. That request's tag is in running_calls while the call
-- runs, and then in the call's task. Only that request can mark the reply as undelivered, and once.

-- The earlier call that an attempt repeats.
CREATE TYPE versioned.repeated AS (
  verdict text,       -- 'retry', 'twin_running', or null if the attempt repeats nothing
  call_id uuid,
  task_id uuid,
  skill text,
  at float8,          -- when the call was admitted, in milliseconds since 1970
  twin_age_ms float8  -- with 'twin_running': how long the latest identical call has run
);

-- One call by its primary key. BETWEEN and ORDER BY rule out the other index on `at`, which looks
-- as cheap to the planner while the table is empty. An UPDATE cannot have an ORDER BY, so it finds
-- the row by `relation` and `location`.
CREATE FUNCTION versioned.find_call(call_at timestamptz, call_id uuid)
RETURNS TABLE (
  relation oid, location tid, task_id uuid, account text, subject text, skill text, outcome text,
  cost bigint, ends_at timestamptz, is_erased boolean
) LANGUAGE sql STABLE AS $$
  SELECT tableoid, ctid, task_id, account, subject, skill, outcome, cost,
         coalesce(at + versioned.ms(duration_ms), deadline),
         EXISTS (SELECT FROM erasures e
                 WHERE e.account = c.account AND e.pool = c.pool
                   AND e.subject = ANY (ARRAY['', c.subject]) AND e.last_number >= c.number)
  FROM calls c WHERE at = call_at AND id BETWEEN call_id AND call_id ORDER BY id LIMIT 1
$$;

-- Identical calls may all go undelivered, so each one's row has the end of its id in its key.
CREATE FUNCTION versioned.undelivered_key(retry_key uuid, suffix text) RETURNS uuid
LANGUAGE sql IMMUTABLE AS $$
  SELECT encode(substr(uuid_send(retry_key), 1, 12) || decode(suffix, 'hex'), 'hex')::uuid
$$;

-- A quick test of whether find_repeated could find anything: one row, true or null.
CREATE FUNCTION versioned.may_repeat(
  of_account text, of_key uuid, alias_key uuid, of_tag text, waits_for_cancel boolean, follows uuid
) RETURNS TABLE (may_repeat boolean) LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN of_key IS NULL THEN NULL
    -- With `= ANY`, a plan made for an empty table would read all of the account's keys.
    WHEN of_tag IS NULL THEN coalesce(
      (SELECT true FROM retry_keys WHERE account = of_account AND key = of_key),
      (SELECT true FROM retry_keys
       WHERE alias_key IS NOT NULL AND account = of_account AND key = alias_key))
    WHEN follows IS NOT NULL THEN true
    ELSE coalesce(
      (SELECT true FROM retry_keys WHERE account = of_account
         AND key BETWEEN versioned.undelivered_key(of_key, '00000000')
                     AND versioned.undelivered_key(of_key, 'ffffffff') LIMIT 1),
      (SELECT true FROM running_calls WHERE waits_for_cancel AND account = of_account
         AND retry_key BETWEEN of_key AND of_key ORDER BY retry_key LIMIT 1)) -- as in find_call
  END
$$;

-- The call that had either of the attempt's keys. The alias counts only for a call of the same skill.
CREATE FUNCTION versioned.find_by_key(
  a versioned.attempt, oldest timestamptz, unreached_outcomes text[], OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
BEGIN
  SELECT 'retry', k.call_id, c.task_id, c.skill, epoch_ms(k.call_at), NULL INTO repeated
  FROM unnest(ARRAY[a.retry_key, a.alias_key]) wanted,
       LATERAL (SELECT * FROM retry_keys WHERE account = a.account AND key = wanted LIMIT 1) k,
       versioned.find_call(k.call_at, k.call_id) c
  WHERE (k.key = a.retry_key OR c.skill = a.skill)
    AND NOT c.is_erased AND c.outcome <> ALL (unreached_outcomes)
    -- A later turn keeps the task for longer, and with it the keys of all its turns.
    AND (c.ends_at > oldest OR (SELECT state = 'working' OR updated_at > oldest FROM tasks
                                WHERE id = coalesce(c.task_id, k.call_id)))
  LIMIT 1;
END $$;

-- Hands an undelivered reply to the attempt. A reply is offered for ten minutes after
-- its call ends. The question that an answer `follows` is offered at any age, as it must be seen.
CREATE FUNCTION versioned.claim_undelivered(
  a versioned.attempt, oldest timestamptz, unreached_outcomes text[], trusted timestamptz,
  OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
DECLARE
  mark retry_keys;
BEGIN
  LOOP
    SELECT k.* INTO mark FROM unnest(ARRAY[a.retry_key, a.alias_key]) wanted, LATERAL (
      SELECT * FROM retry_keys
      WHERE account = a.account AND key BETWEEN versioned.undelivered_key(wanted, '00000000')
                                            AND versioned.undelivered_key(wanted, 'ffffffff')
      ORDER BY key LIMIT 1) k
    LIMIT 1;
    EXIT WHEN NOT FOUND;
    -- A batch holds this lock already. A lone look-up takes it only when it has found something.
    PERFORM pg_advisory_xact_lock(account_lock_key(a.account));
    DELETE FROM retry_keys WHERE account = a.account AND key = mark.key;
    CONTINUE WHEN NOT FOUND;

    SELECT 'retry', mark.call_id, c.task_id, c.skill, epoch_ms(mark.call_at), NULL INTO repeated
    FROM versioned.find_call(mark.call_at, mark.call_id) c
    WHERE NOT c.is_erased AND c.outcome <> ALL (unreached_outcomes) AND c.outcome <> 'canceled'
      AND c.ends_at > oldest
      AND (c.ends_at > trusted - INTERVAL '10 minutes' OR mark.call_id = a.follows);
    CONTINUE WHEN NOT FOUND;
    UPDATE running_calls SET tag = a.tag, retry_key = a.retry_key
    WHERE account = a.account AND scatter = uuid_hash(mark.call_id) AND id = mark.call_id;
    IF NOT FOUND THEN
      -- The retry key stays null, so that a late cancel cannot have the reply offered without end.
      UPDATE tasks SET tag = a.tag
      WHERE id = coalesce(repeated.task_id, mark.call_id) AND account = a.account
        AND coalesce(call_id, id) = mark.call_id;
    END IF;
    RETURN;
  END LOOP;
END $$;

-- An identical call whose cancel may be on its way. That is one which is running or, for an answer,
-- the answer before it, if the question between them is so new that its caller may have missed it.
CREATE FUNCTION versioned.find_twin(
  a versioned.attempt, clock timestamptz, OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
DECLARE
  admitted_at timestamptz;
BEGIN
  SELECT max(at) INTO admitted_at
  FROM running_calls WHERE account = a.account AND retry_key = a.retry_key;
  IF admitted_at IS NULL AND a.task_id IS NOT NULL THEN
    SELECT call_at INTO admitted_at FROM tasks
    WHERE id = a.task_id AND account = a.account
      AND (retry_key = a.retry_key AND updated_at > clock - INTERVAL '1 second') IS TRUE;
  END IF;
  IF admitted_at IS NOT NULL THEN
    repeated.verdict := 'twin_running';
    repeated.twin_age_ms := epoch_ms(clock) - epoch_ms(admitted_at);
  END IF;
END $$;

-- How long the attempt's task is kept, as in tasks/retention.ts.
CREATE FUNCTION versioned.retention_of(a versioned.attempt, by_default interval)
RETURNS interval LANGUAGE sql STABLE AS $$
  SELECT coalesce(
    coalesce((SELECT nullif(retention_ms, 0) FROM accounts WHERE id = a.account), a.retention_ms)
      * INTERVAL '1 ms', by_default)
$$;

-- Keys expire by the time that the purge trusts, so a sudden step forward of the clock cannot make
-- a retry run again. The minute is the tolerance of platform/trusted-clock.ts.
CREATE FUNCTION versioned.find_repeated(
  a versioned.attempt, task_retention interval, unreached_outcomes text[], clock timestamptz,
  OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
DECLARE
  trusted timestamptz := coalesce(
    (SELECT trusted_at FROM trusted_clock WHERE id AND trusted_at < clock - INTERVAL '1 minute'),
    clock);
BEGIN
  task_retention := versioned.retention_of(a, task_retention);
  IF a.tag IS NULL THEN
    repeated := versioned.find_by_key(a, trusted - task_retention, unreached_outcomes);
    RETURN;
  END IF;
  repeated := versioned.claim_undelivered(a, trusted - task_retention, unreached_outcomes, trusted);
  IF repeated.verdict IS NULL AND a.waits_for_cancel THEN
    repeated := versioned.find_twin(a, clock);
  END IF;
END $$;

-- find_repeated outside a batch, for a request that cannot become a call of its own.
CREATE FUNCTION versioned.recognise_retry(
  account text, retry_key uuid, tag text, waits_for_cancel boolean, task_id uuid,
  task_retention_ms float8, unreached_outcomes text[]
) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
  a versioned.attempt;
BEGIN
  SELECT account, retry_key, tag, waits_for_cancel, task_id
  INTO a.account, a.retry_key, a.tag, a.waits_for_cancel, a.task_id;
  RETURN to_json(versioned.find_repeated(
    a, versioned.ms(task_retention_ms), unreached_outcomes, clock_timestamp()));
END $$;

-- Keeps a call's reply for a retry, as the request with this tag has stopped waiting for it. That
-- is ignored if the request has said so before, or if a retry has taken its place.
CREATE FUNCTION versioned.mark_undelivered(
  of_account text, of_call uuid, admitted_at timestamptz, of_key uuid, of_tag text
) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
  c record;
BEGIN
  -- `settle` finds rows by ctid, which an UPDATE changes, so take the account's lock first.
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  SELECT * INTO c FROM versioned.find_call(admitted_at, of_call);
  IF c.outcome = 'running' THEN
    UPDATE running_calls SET retry_key = NULL
    WHERE account = of_account AND scatter = uuid_hash(of_call) AND id = of_call
      AND (tag = of_tag AND retry_key IS NOT NULL) IS TRUE;
  ELSE
    UPDATE tasks SET tag = NULL, retry_key = NULL
    WHERE id = coalesce(c.task_id, of_call) AND account = of_account
      AND coalesce(call_id, id) = of_call AND tag = of_tag;
  END IF;
  IF FOUND AND NOT c.is_erased AND c.outcome <> 'canceled' THEN
    INSERT INTO retry_keys (key, call_id, call_at, deadline, account, subject)
    VALUES (versioned.undelivered_key(of_key, right(of_call::text, 8)), of_call, admitted_at,
            c.ends_at, c.account, c.subject)
    ON CONFLICT DO NOTHING;
  END IF;
END $$;
