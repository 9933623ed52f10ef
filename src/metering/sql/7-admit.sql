-- Admits or refuses each attempt in a batch. An attempt is a call that has not been decided yet.
-- - A meter counts one account's calls in one pool (1-meters.sql).
-- - A gauge is any other limit, such as a budget or a limit on concurrency, and its level is how
--   much of it is used (3-gauges.sql).
-- - `busy` lists the accounts whose locks are held elsewhere. Their attempts get no answer, and
--   ledger/ledger.ts sends them again.
-- - `versioned` stands for this version's own schema (platform/database/functions.ts).
--
-- Calling a PL/pgSQL function costs microseconds, so the steps that every attempt takes are either
-- written out in `admit`, or in LANGUAGE sql, which the planner inlines.

-- The answer to an attempt. Times are milliseconds since 1970.
CREATE TYPE versioned.answer AS (
  slot integer,   -- the attempt's index in the batch, from 1
  verdict text,   -- see Decision in ledger/records.ts
  repeated json,  -- for a retry, the earlier call, as a versioned.repeated
  clock float8,
  stamp float8,   -- the time of the call, if it was admitted
  uses float8[],  -- each limit's [used, oldest] before this batch
  added integer   -- the calls that this batch has admitted to the pool, this one included
);

CREATE TYPE versioned.decisions AS (
  answers versioned.answer[], -- in the order in which they were decided
  levels bigint[],            -- the gauges' levels before this batch
  clock_step_ms float8        -- how far the clock was found to have stepped back, if it was
);

-- The few fields that `admit` reads of every attempt, which spares it from copying the whole.
CREATE TYPE versioned.candidate AS (
  slot integer,
  idempotency_key uuid, -- its retry key, unless it has a tag
  is_long_work boolean,
  is_later_turn boolean,
  may_repeat boolean,
  has_rule boolean
);

-- Groups the attempts that share an account, a pool and limits, so that their meter is read once.
CREATE FUNCTION versioned.group_attempts(attempts versioned.attempt[], busy text[])
RETURNS TABLE (
  account text, pool text, limits versioned.quota[], token_plan text, candidates versioned.candidate[]
) LANGUAGE sql STABLE AS $$
  SELECT account, pool, limits, max(token_plan), array_agg(ROW(
           ordinality, CASE WHEN tag IS NULL THEN retry_key END,
           body IS NOT NULL, task_id IS NOT NULL, may_repeat, rule IS NOT NULL)::versioned.candidate)
  FROM unnest(attempts) WITH ORDINALITY,
       versioned.may_repeat(account, retry_key, alias_key, tag, waits_for_cancel, follows)
  WHERE account <> ALL (busy)
  GROUP BY account, pool, limits
$$;

-- Brings the attempts' meters back to a clock that has stepped back, and returns the longest step.
CREATE FUNCTION versioned.follow_clocks(attempts versioned.attempt[], busy text[], clock timestamptz)
RETURNS float8 LANGUAGE sql AS $$
  SELECT max(versioned.follow_clock(account, pool, clock))
  FROM unnest(attempts) WHERE account <> ALL (busy)
$$;

-- For a retry of an attempt that this same batch has admitted, and not yet recorded.
CREATE FUNCTION versioned.repeat_of(a versioned.attempt, stamp timestamptz)
RETURNS versioned.repeated LANGUAGE sql STABLE AS $$
  SELECT ROW('retry', a.id, a.task_id, a.skill, epoch_ms(stamp), NULL)::versioned.repeated
$$;

-- Decides and records a batch. The caller holds the lock of every account in it that is not `busy`.
CREATE FUNCTION versioned.admit(
  attempts versioned.attempt[], gauges versioned.gauge[], busy text[], task_retention interval,
  unreached_outcomes text[], notes_thresholds boolean, clock timestamptz
) RETURNS versioned.decisions LANGUAGE plpgsql AS $$
DECLARE
  -- What the batch has decided so far. The five arrays after `answers` are indexed by slot.
  answers versioned.answer[];
  refusals text[];
  numbers bigint[];
  stamps timestamptz[];
  new_keys uuid[];
  fundings versioned.funding[];
  advances versioned.advance[] := '{}';
  has_long_work boolean := false;
  gauged record;
  levels bigint[];
  -- The current meter, which consecutive groups may share.
  meter text[];
  meter_location tid;
  added integer;
  -- The current group and attempt.
  g record;
  a versioned.candidate;
  repeated versioned.repeated;
  by_rule text;
  verdict text;
  result versioned.decisions;
BEGIN
  IF gauges IS NOT NULL THEN
    gauged := versioned.refresh_gauges(gauges, busy, clock);
    result := ROW(NULL, gauged.levels, gauged.clock_step_ms);
    levels := gauged.levels;
    busy := gauged.skipped;
  END IF;

  FOR g IN
    SELECT account, pool, limits IS NOT NULL AS has_pool, token_plan, candidates, u.*,
           versioned.is_ahead(stamp, clock) AS is_ahead
    FROM versioned.group_attempts(attempts, busy), versioned.pool_use(account, pool, limits, clock) u
    -- With the tightest limits first, the batch never pushes a later attempt past its own limit,
    -- so the oldest calls that pool_use found stay the right ones to wait for.
    ORDER BY is_ahead DESC, account, pool, room, (candidates[1]).slot
  LOOP
    IF g.is_ahead THEN
      -- Such meters sort first, so nothing has been decided. Correct them all, and start again.
      result.clock_step_ms := greatest(
        result.clock_step_ms, versioned.follow_clocks(attempts, busy, clock));
      SELECT again.answers, again.levels INTO result.answers, result.levels FROM versioned.admit(
        attempts, gauges, busy, task_retention, unreached_outcomes, notes_thresholds, clock) again;
      RETURN result;
    END IF;

    IF meter IS NULL OR g.account <> meter[1] OR g.pool <> meter[2] THEN
      meter := ARRAY[g.account, g.pool];
      meter_location := coalesce(g.location, versioned.add_meter(g.account, g.pool, clock));
      added := 0;
      advances := array_append(advances, NULL);
    END IF;

    FOREACH a IN ARRAY g.candidates LOOP
      repeated := NULL;
      IF a.may_repeat THEN
        repeated := versioned.find_repeated(
          attempts[a.slot], task_retention, unreached_outcomes, clock);
      END IF;

      by_rule := CASE WHEN a.has_rule THEN versioned.rule_refusal(attempts[a.slot], clock) END;

      IF repeated.verdict IS NOT NULL THEN
        verdict := repeated.verdict;
      ELSIF NOT g.has_pool THEN
        verdict := 'plan_required';
        refusals[a.slot] := verdict;
      ELSIF a.idempotency_key = ANY (new_keys) THEN
        verdict := 'retry';
        repeated := versioned.repeat_of(attempts[array_position(new_keys, a.idempotency_key)],
                                        stamps[array_position(new_keys, a.idempotency_key)]);
      ELSIF by_rule IS NOT NULL THEN
        verdict := by_rule;
        refusals[a.slot] := verdict;
      ELSIF added >= g.room
            OR (levels IS NOT NULL AND NOT versioned.fits_gauges(attempts[a.slot], gauges, levels)) THEN
        verdict := CASE WHEN levels IS NULL THEN 'rate_limited'
                        ELSE versioned.refusal_of(attempts[a.slot], gauges, levels) END;
        refusals[a.slot] := verdict;
      ELSIF (CASE WHEN a.is_later_turn
             THEN NOT versioned.take_turn(attempts[a.slot], g.stamp,
               clock - versioned.retention_of(attempts[a.slot], task_retention)) END) THEN
        verdict := 'overtaken';
      ELSE
        verdict := 'admitted';
        IF added = 0 AND g.day <> utc_day(g.stamp) THEN
          meter_location := versioned.start_day(g.account, g.pool, utc_day(g.stamp));
        END IF;
        IF a.may_repeat THEN
          -- The key may be left from a call that can no longer be retried. This call takes it over.
          DELETE FROM retry_keys k WHERE k.account = g.account AND k.key = a.idempotency_key;
        END IF;
        IF a.has_rule THEN
          PERFORM versioned.spend_approval(account, approval_key, id, coalesce(task_id, id), clock)
          FROM unnest(attempts[a.slot:a.slot]);
        END IF;
        IF levels IS NOT NULL THEN
          IF gauged.has_credits THEN
            fundings[a.slot] := versioned.funding_of(attempts[a.slot], gauges, levels, clock);
          END IF;
          levels := versioned.raise_levels(
            attempts[a.slot], fundings[a.slot].credit_hold, gauges, levels);
        END IF;
        added := added + 1;
        numbers[a.slot] := g.last_number + added;
        stamps[a.slot] := g.stamp;
        new_keys[a.slot] := a.idempotency_key;
        has_long_work := has_long_work OR a.is_long_work;
      END IF;
      answers := answers || ROW(
        a.slot, verdict, CASE WHEN repeated.verdict IS NOT NULL THEN to_json(repeated) END,
        epoch_ms(clock), epoch_ms(g.stamp), g.uses, added)::versioned.answer;
    END LOOP;
    advances[cardinality(advances)] :=
      ROW(meter_location, added, g.stamp, g.token_plan)::versioned.advance;
  END LOOP;

  IF versioned.record_admissions(attempts, numbers, stamps, fundings, advances, clock)
     < cardinality(advances) THEN
    RAISE 'a meter was changed without its account''s lock';
  END IF;
  IF refusals IS NOT NULL THEN
    PERFORM versioned.record_refusals(attempts, refusals, clock);
  END IF;
  IF notes_thresholds THEN
    PERFORM versioned.note_thresholds(attempts, refusals, stamps, gauges, levels, clock);
  END IF;
  IF has_long_work THEN
    PERFORM versioned.store_working_tasks(attempts, stamps);
    PERFORM versioned.uncount_later_rounds(attempts, numbers, stamps);
  END IF;
  result.answers := answers;
  RETURN result;
END $$;
