-- What rules add to admitting and settling a call. An approved request changes only under its
-- account's lock, so of any number of repeats that race, one spends it.

-- The open request for approval with this key. There can be two, if an approval was given back
-- after a second request had been made. The one that expires first is used.
CREATE FUNCTION versioned.open_approval(of_account text, of_key uuid, clock timestamptz)
RETURNS SETOF approvals LANGUAGE sql STABLE AS $$
  SELECT * FROM approvals
  WHERE account = of_account AND request_key = of_key AND expires_at > clock
    AND status IN ('waiting', 'approved', 'denied')
  ORDER BY account, request_key, expires_at LIMIT 1
$$;

-- The refusal for an attempt that a rule matched, or null if the attempt has been approved.
CREATE FUNCTION versioned.rule_refusal(a versioned.attempt, clock timestamptz)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF a.approval_key IS NULL THEN
    RETURN 'denied';
  END IF;
  RETURN CASE (SELECT status FROM versioned.open_approval(a.account, a.approval_key, clock))
    WHEN 'approved' THEN NULL WHEN 'denied' THEN 'denied' ELSE 'approval_required' END;
END $$;

-- Returns true, or null if there was no approval to spend.
CREATE FUNCTION versioned.spend_approval(
  of_account text, of_key uuid, by_call uuid, of_task uuid, clock timestamptz, OUT is_spent json
) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  UPDATE approvals SET status = 'used', ends_at = clock, call_id = by_call, task_id = of_task
  WHERE id = (SELECT id FROM versioned.open_approval(of_account, of_key, clock)
              WHERE status = 'approved')
  RETURNING to_json(true) INTO is_spent;
END $$;

-- Restores the approval of a call that never reached its service. If a repeat of the call has asked
-- for approval again meanwhile, that second request is no longer needed, and lapses.
CREATE FUNCTION versioned.give_back_approval(of_call uuid, clock timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given record;
BEGIN
  UPDATE approvals
  SET status = 'approved', ends_at = expires_at, call_id = NULL, task_id = nullif(task_id, of_call)
  WHERE call_id = of_call RETURNING account, request_key INTO given;
  IF FOUND THEN
    UPDATE approvals SET status = 'lapsed', ends_at = clock WHERE id = ANY (ARRAY(
      SELECT id FROM approvals
      WHERE account = given.account AND request_key = given.request_key AND status = 'waiting'
      FOR UPDATE SKIP LOCKED));
  END IF;
END $$;
