-- Calls that wait for their caller. A server that asks a question on an open call keeps that call
-- on one replica, so the question and its answer travel through the task. The call runs on
-- meanwhile, and nothing is charged until it ends. `settle` finds a running call by ctid, which an
-- UPDATE changes, so both functions take the account's lock first.

-- Stores the task with its question, and gives the call `new_lifetime_ms` from now. Returns the
-- task's new time, or null if the call has ended, is overdue or was erased.
CREATE FUNCTION versioned.ask_while_running(
  of_account text, of_call uuid, admitted_at timestamptz, new_lifetime_ms integer,
  of_context text, new_body text, new_is_awaited boolean
) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
  c record;
  clock timestamptz;
  asked_at timestamptz;
BEGIN
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  clock := clock_timestamp();
  SELECT * INTO c FROM versioned.find_call(admitted_at, of_call);
  UPDATE running_calls
  SET is_held = true, has_task = true,
      lifetime_ms = new_lifetime_ms, deadline = clock + versioned.ms(new_lifetime_ms)
  WHERE account = of_account AND scatter = uuid_hash(of_call) AND id = of_call
    AND deadline > clock AND NOT c.is_erased;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  UPDATE calls SET deadline = clock + versioned.ms(new_lifetime_ms)
  WHERE at = admitted_at AND id = of_call;

  INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                     context_id, body, call_id, call_at, is_awaited)
  VALUES (coalesce(c.task_id, of_call), admitted_at, clock, false, of_account, c.subject, c.skill,
          'input-required', of_context, new_body, of_call, admitted_at, new_is_awaited)
  ON CONFLICT (id, account) DO UPDATE SET
    -- The time tells one question from the next, so it always moves on.
    updated_at = greatest(clock, tasks.updated_at + INTERVAL '1 ms'),
    state = excluded.state, body = excluded.body, call_id = of_call, call_at = admitted_at,
    context_id = of_context, is_awaited = coalesce(new_is_awaited, tasks.is_awaited)
  RETURNING updated_at INTO asked_at;
  RETURN to_json(epoch_ms(asked_at));
END $$;

-- Stores the answer to the question that was asked at `asked_at`. The call's reply is then owed to
-- the request with this tag. Returns the task's new time, or null if that question no longer waits.
CREATE FUNCTION versioned.answer_while_running(
  of_account text, of_call uuid, of_task uuid, asked_at timestamptz, new_body text,
  new_tag text, new_retry_key uuid
) RETURNS json LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
  answered_at timestamptz;
BEGIN
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  UPDATE tasks
  SET state = 'working', body = new_body, updated_at = greatest(clock_timestamp(), updated_at)
  WHERE id = of_task AND account = of_account
    AND (state = 'input-required' AND updated_at = asked_at) IS TRUE
  RETURNING updated_at INTO answered_at;
  IF FOUND AND new_tag IS NOT NULL THEN
    UPDATE running_calls SET tag = new_tag, retry_key = new_retry_key
    WHERE account = of_account AND scatter = uuid_hash(of_call) AND id = of_call;
  END IF;
  RETURN to_json(epoch_ms(answered_at));
END $$;
