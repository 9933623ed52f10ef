-- The functions that ledger/ledger-store.ts calls, apart from two in 4-retries.sql. A result is one
-- JSON value, which costs less than rows on both sides. The types `attempt`, `settlement`, `gauge`
-- and `quota` are generated from ledger/record-types.ts, which explains their fields.

-- All that a replica has to write, in one round trip and one commit. Settlements go first, so
-- that what they give back is free for the attempts. `accounts` has each row's account, once.
-- `charged` has those whose settlements may cost something. `fixed_clock` is for tests.
--
-- An account whose lock is held is answered as busy and its rows are left alone, so that a batch
-- waits for nobody. With `waits`, for a batch of one account, it waits up to the timeout.
--
-- Every statement below is index probes in a loop. The planner settings keep it so, even when the
-- plans are cached while the tables are empty.
CREATE FUNCTION versioned.commit_batch(
  accounts text[], charged text[], task_retention_ms float8, unreached_outcomes text[],
  waits boolean, notes_thresholds boolean, fixed_clock timestamptz,
  gauges versioned.gauge[], attempts versioned.attempt[], settlements versioned.settlement[],
  bodies text[]
) RETURNS json
LANGUAGE plpgsql
SET lock_timeout = '100ms'
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET enable_material = off
SET enable_memoize = off
SET enable_sort = off
SET enable_incremental_sort = off
SET jit = off
SET work_mem = '64MB'
AS $$
DECLARE
  busy text[] := '{}';
  account text;
  payers text[];
  payments versioned.payment[];
  endings versioned.ending[] := '{}';
  decisions versioned.decisions;
  clock timestamptz;
BEGIN
  FOREACH account IN ARRAY accounts LOOP
    IF waits THEN
      PERFORM pg_advisory_xact_lock(account_lock_key(account));
    ELSIF NOT pg_try_advisory_xact_lock(account_lock_key(account)) THEN
      busy := busy || account;
    END IF;
  END LOOP;

  clock := coalesce(fixed_clock, date_trunc('milliseconds', clock_timestamp()));
  IF cardinality(charged) > 0 THEN
    payers := ARRAY(SELECT owner FROM unnest(charged) owner WHERE owner <> ALL (busy)
                      AND EXISTS (SELECT FROM credits c WHERE c.account = owner OFFSET 0));
    IF cardinality(payers) > 0 THEN
      payments := versioned.pay_from_credits(settlements, payers, notes_thresholds, clock);
    END IF;
  END IF;
  IF cardinality(settlements) > 0 THEN
    endings := versioned.settle(settlements, bodies, payments, busy, clock);
    IF notes_thresholds THEN
      PERFORM versioned.reach_thresholds(settlements, busy, clock);
    END IF;
  END IF;
  IF cardinality(attempts) > 0 THEN
    decisions := versioned.admit(
      attempts, gauges, busy, versioned.ms(task_retention_ms), unreached_outcomes,
      notes_thresholds, clock);
  END IF;
  RETURN json_build_object('busy', busy, 'endings', endings, 'decisions', decisions);
END $$;

-- An account's use of a pool's limits and of some gauges, as an attempt made now would find it.
-- Null while member_calls is still catching up.
CREATE FUNCTION versioned.read_use(
  of_account text, of_pool text, limits versioned.quota[], gauges versioned.gauge[],
  fixed_clock timestamptz
) RETURNS json
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET enable_sort = off
SET jit = off
AS $$
DECLARE
  moment timestamptz := coalesce(fixed_clock, date_trunc('milliseconds', clock_timestamp()));
  has_member_window boolean := EXISTS (SELECT FROM unnest(gauges) WHERE rolling_ms IS NOT NULL);
BEGIN
  PERFORM FROM meters WHERE account = of_account AND versioned.is_ahead(last_at, moment);
  IF FOUND OR has_member_window THEN
    PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
    moment := coalesce(fixed_clock, date_trunc('milliseconds', clock_timestamp()));
    PERFORM versioned.follow_clock(account, pool, moment) FROM meters WHERE account = of_account;
    IF versioned.copy_member_calls(gauges, '{}', moment) IS NOT NULL THEN
      RETURN NULL;
    END IF;
  END IF;
  RETURN (SELECT json_build_object(
            'clock', epoch_ms(moment), 'stamp', epoch_ms(u.stamp), 'uses', u.uses,
            'levels', (versioned.read_gauges(gauges, moment)).uses)
          FROM versioned.pool_use(of_account, of_pool, limits, moment) u);
END $$;

-- Once this has committed, no call admitted before it stores any more content. It compares the
-- calls' numbers, which no clock can disturb. Under a legal hold, it does nothing and returns false.
CREATE FUNCTION versioned.record_erasure(of_account text, of_subject text)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(legal_holds_lock_key());
  IF EXISTS (SELECT FROM legal_holds
             WHERE account = of_account AND (of_subject = '' OR subject IN ('', of_subject))) THEN
    RETURN 'false';
  END IF;
  PERFORM pg_advisory_xact_lock(account_lock_key(of_account));
  INSERT INTO erasures (account, pool, subject, last_number)
  SELECT account, pool, of_subject, last_number FROM meters WHERE account = of_account
  ON CONFLICT (account, pool, subject) DO UPDATE SET last_number = excluded.last_number;
  RETURN 'true';
END $$;

-- An account's credits, as an attempt made now would find them. credits/credit-store.ts calls this.
CREATE FUNCTION versioned.read_credits(
  of_account text, clock timestamptz, OUT balance bigint, OUT held bigint
) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
  g versioned.gauge;
  levels bigint[];
BEGIN
  g.account := of_account;
  g.subject := '';
  g.is_cost := true;
  g.takes_credits := true;
  levels := (versioned.read_gauges(ARRAY[g], clock)).uses;
  balance := coalesce(levels[1][4], 0);
  held := balance - coalesce(levels[1][3], 0);
END $$;
