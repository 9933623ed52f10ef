-- Recognising a retry. There are two kinds of attempt:
-- - One without a tag has an idempotency key of its caller's choice. Its call gets a row in
--   retry_keys when it is admitted, and any number of retries may find that row.
-- - One with a tag has only its content for a key, and a caller may mean to repeat that. Its call
--   gets a row only if its reply is not delivered, and the retry that finds the row deletes it.

-- Identical calls may all go undelivered, so each one's row has the end of its id in its key.
CREATE FUNCTION versioned.undelivered_key(retry_key uuid, suffix text) RETURNS uuid
LANGUAGE sql IMMUTABLE AS $$
  SELECT encode(substr(uuid_send(retry_key), 1, 12) || decode(suffix, 'hex'), 'hex')::uuid
$$;

-- The call that had either key. The alias counts only for a call of the same skill.
CREATE FUNCTION versioned.find_by_key(
  of_account text, of_key uuid, alias_key uuid, of_skill text, oldest timestamptz,
  unreached_outcomes text[], OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
BEGIN
  SELECT 'retry', k.call_id, c.task_id, c.skill, epoch_ms(k.call_at), NULL INTO repeated
  FROM unnest(ARRAY[of_key, alias_key]) wanted,
       LATERAL (SELECT * FROM retry_keys WHERE account = of_account AND key = wanted LIMIT 1) k,
       versioned.find_call(k.call_at, k.call_id) c
  WHERE (k.key = of_key OR c.skill = of_skill)
    AND NOT c.is_erased AND c.outcome <> ALL (unreached_outcomes) AND c.ends_at > oldest
  LIMIT 1;
END $$;

-- Hands an undelivered reply to the request with this tag. A reply is offered for ten minutes after
-- its call ends. The question that an answer `follows` is offered at any age, as it must be seen.
CREATE FUNCTION versioned.claim_undelivered(
  of_account text, of_key uuid, new_tag text, follows uuid, waits_for_cancel boolean,
  oldest timestamptz, unreached_outcomes text[], clock timestamptz, OUT repeated versioned.repeated
) LANGUAGE plpgsql AS $$
DECLARE
  mark retry_keys;
BEGIN
  LOOP
    SELECT * INTO mark FROM retry_keys
    WHERE account = of_account AND key BETWEEN versioned.undelivered_key(of_key, '00000000')
                                           AND versioned.undelivered_key(of_key, 'ffffffff')
    ORDER BY key LIMIT 1;
    EXIT WHEN NOT FOUND;
    -- A batch holds this lock already. A lone look-up takes it only when it has found something.
    PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
    DELETE FROM retry_keys WHERE account = of_account AND key = mark.key;
    CONTINUE WHEN NOT FOUND;

    SELECT 'retry', mark.call_id, c.task_id, c.skill, epoch_ms(mark.call_at), NULL INTO repeated
    FROM versioned.find_call(mark.call_at, mark.call_id) c
    WHERE NOT c.is_erased AND c.outcome <> ALL (unreached_outcomes) AND c.outcome <> 'canceled'
      AND c.ends_at > oldest
      AND (c.ends_at > clock - INTERVAL '10 minutes' OR mark.call_id = follows);
    CONTINUE WHEN NOT FOUND;
    UPDATE running_calls SET tag = new_tag, retry_key = of_key
    WHERE account = of_account AND scatter = uuid_hash(mark.call_id) AND id = mark.call_id;
    RETURN;
  END LOOP;

  IF waits_for_cancel THEN
    SELECT 'twin_running', NULL, NULL, NULL, NULL, epoch_ms(clock) - epoch_ms(max(at)) INTO repeated
    FROM running_calls WHERE account = of_account AND retry_key = of_key HAVING count(*) > 0;
  END IF;
END $$;

CREATE FUNCTION versioned.find_repeated(
  account text, retry_key uuid, alias_key uuid, skill text, tag text, follows uuid,
  waits_for_cancel boolean, task_retention interval, unreached_outcomes text[], clock timestamptz
) RETURNS versioned.repeated LANGUAGE plpgsql AS $$
DECLARE
  oldest timestamptz := clock - task_retention;
BEGIN
  IF tag IS NULL THEN
    RETURN versioned.find_by_key(account, retry_key, alias_key, skill, oldest, unreached_outcomes);
  END IF;
  RETURN versioned.claim_undelivered(
    account, retry_key, tag, follows, waits_for_cancel, oldest, unreached_outcomes, clock);
END $$;

-- The same outside a batch, for a request that cannot become a call of its own.
CREATE FUNCTION versioned.recognise_retry(
  account text, retry_key uuid, tag text, waits_for_cancel boolean, task_retention_ms float8,
  unreached_outcomes text[]
) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
  RETURN to_json(versioned.find_repeated(
    account, retry_key, NULL, NULL, tag, NULL, waits_for_cancel, versioned.ms(task_retention_ms),
    unreached_outcomes, clock_timestamp()));
END $$;

-- Keeps a call's reply for a retry, as the request with this tag has stopped waiting for it. That
-- is ignored if the request has said so before, or if a retry has taken its place.
CREATE FUNCTION versioned.mark_undelivered(
  of_account text, of_call uuid, admitted_at timestamptz, of_key uuid, of_tag text
) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
  -- A settlement finds its row by place, so the row moves only under its account's lock.
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  UPDATE running_calls SET retry_key = NULL
  WHERE account = of_account AND scatter = uuid_hash(of_call) AND id = of_call
    AND (tag = of_tag AND retry_key IS NOT NULL) IS TRUE;
  INSERT INTO retry_keys (key, call_id, call_at, deadline, account, subject)
  SELECT versioned.undelivered_key(of_key, right(of_call::text, 8)), of_call, admitted_at,
         c.ends_at, c.account, c.subject
  FROM versioned.find_call(admitted_at, of_call) c
  WHERE (FOUND OR c.outcome <> 'running') AND NOT c.is_erased
  ON CONFLICT DO NOTHING;
END $$;
