-- A lock per pool would let a retry run twice when its skill moves to another pool.
CREATE FUNCTION account_lock_key(account text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT hashtextextended(account COLLATE "C", 0) $$;

-- All that a replica has to write, in one round trip and one commit. Settlements go first, so
-- that their refunds count for the attempts. `fixed_clock` is for tests.
--
-- Every statement below is index probes in a loop. The planner settings keep it so, even when the
-- plans are cached while the tables are empty.
CREATE FUNCTION exchange(
  settlements settlement[], attempts attempt[], task_retention_ms float8,
  fixed_clock timestamptz DEFAULT NULL
) RETURNS SETOF decision
LANGUAGE plpgsql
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
  clock timestamptz;
BEGIN
  -- In one order on every replica, or they deadlock.
  PERFORM pg_advisory_xact_lock(key) FROM (
    SELECT account_lock_key(account) AS key FROM unnest(settlements)
    UNION ALL
    SELECT account_lock_key(account) FROM unnest(attempts)
    ORDER BY key
  ) keys;

  clock := coalesce(fixed_clock, date_trunc('milliseconds', clock_timestamp()));
  IF cardinality(settlements) > 0 THEN
    RETURN QUERY SELECT * FROM settle(settlements, clock);
  END IF;
  IF cardinality(attempts) > 0 THEN
    RETURN QUERY SELECT * FROM admit(attempts, task_retention_ms * INTERVAL '1 ms', clock);
  END IF;
END $$;
