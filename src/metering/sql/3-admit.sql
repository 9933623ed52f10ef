-- Deciding attempts.

-- One request to run a skill. ledger/records.ts writes these fields in this order.
CREATE TYPE versioned.attempt AS (
  id uuid,
  task_id uuid,             -- null where it is `id`
  follows uuid,             -- with `task_id`, the call whose question it answers
  account text COLLATE "C",
  subject text COLLATE "C",
  client text COLLATE "C",
  credential text COLLATE "C",
  skill text COLLATE "C",
  pool text COLLATE "C",
  plan text COLLATE "C",
  token_plan text,
  protocol text COLLATE "C",
  limits versioned.quota[], -- those that its meter answers; null if it may not use the pool
  gauges text,              -- its other limits: an array of places in the batch's gauges
  counts_in text,           -- likewise, all of the batch's gauges that cover it
  hold bigint,              -- null if the skill has no cost
  replica uuid,             -- the one that will run it
  lifetime_ms integer,      -- until its deadline
  retry_key uuid,           -- these four are explained in 3-retries.sql and ledger/records.ts
  alias_key uuid,
  tag text,
  waits_for_cancel boolean,
  context_id text,          -- with `body`, the working task: of long work, or a later turn
  body text
);

-- The earlier call that an attempt repeats.
CREATE TYPE versioned.repeated AS (
  verdict text,       -- 'retry', 'twin_running', or null if the attempt repeats nothing
  call_id uuid,
  task_id uuid,
  skill text,
  at float8,          -- when the call was admitted, in milliseconds since 1970
  twin_age_ms float8  -- with 'twin_running': how long the latest identical call has run
);

-- The answer to an attempt. Times are milliseconds since 1970.
CREATE TYPE versioned.answer AS (
  slot integer,   -- the row's place in the array that was sent, from 1
  verdict text,   -- see Answer in ledger/answers.ts
  repeated json,  -- for a retry, a `repeated`
  clock float8,
  stamp float8,
  uses float8[],  -- each limit's [used, oldest] before this batch
  added integer   -- the calls that this batch has admitted to the pool, this one included
);

-- What the loop over a batch needs of every attempt.
CREATE TYPE versioned.candidate AS (
  slot integer,
  idempotency_key uuid, -- its retry key, unless it has a tag
  is_long_work boolean,
  is_later_turn boolean,
  may_repeat boolean    -- whether find_repeated has anything to look at
);

-- What a batch adds to one meter.
CREATE TYPE versioned.advance AS (location tid, calls integer, stamp timestamptz, token_plan text);

-- One call by its key. Asking for the key's order rules out the other index on `at`, which looks
-- as cheap to the planner while the table is empty. An UPDATE cannot ask for an order, so it goes
-- by `relation` and `location`.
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

CREATE FUNCTION versioned.clock_stepped(clock timestamptz, stamp timestamptz)
RETURNS versioned.answer LANGUAGE sql STABLE AS $$
  SELECT ROW(NULL, 'clock_stepped', NULL, epoch_ms(clock), epoch_ms(stamp), NULL, NULL)::versioned.answer
$$;

-- What an attempt takes of a limit.
CREATE FUNCTION versioned.weight(attempt versioned.attempt, is_cost boolean) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN is_cost THEN coalesce(attempt.hold, 0) ELSE 1 END $$;

-- Decides and records a batch. The caller holds the lock of every account in it that is not `busy`.
CREATE FUNCTION versioned.admit(
  attempts versioned.attempt[], gauges versioned.gauge[], busy text[], task_retention interval,
  unreached_outcomes text[], notes_thresholds boolean, clock timestamptz
) RETURNS versioned.answer[] LANGUAGE plpgsql AS $$
DECLARE
  answers versioned.answer[];
  size integer[] := ARRAY[cardinality(attempts)];
  refusals text[];
  numbers bigint[] := array_fill(NULL::bigint, size);
  stamps timestamptz[] := array_fill(NULL::timestamptz, size);
  new_keys uuid[] := array_fill(NULL::uuid, size);
  advances versioned.advance[];
  meter integer := 0; -- the current one's place in `advances`
  meter_location tid;
  has_long_work boolean := false;
  has_stepped boolean := false;
  has_member_window boolean;
  g record; -- the attempts that share an account, a pool and limits
  a versioned.candidate;
  current_account text;
  current_pool text;
  added integer;
  repeated versioned.repeated;
  twin integer;
  verdict text;
  ahead record;
  reading record;
  levels bigint[]; -- the gauges' uses, with what this batch has admitted
  amounts bigint[];
  is_cost boolean[];
  attempt versioned.attempt;
  place integer;
  fits boolean := true;
BEGIN
  IF gauges IS NOT NULL THEN
    FOR ahead IN SELECT * FROM versioned.meters_ahead(gauges, clock) WHERE account <> ALL (busy) LOOP
      PERFORM versioned.follow_clock(ahead.account, ahead.pool, clock);
      answers := answers || versioned.clock_stepped(clock, ahead.last_at);
    END LOOP;
    SELECT array_agg(gauge.amount), array_agg(gauge.is_cost), bool_or(rolling_ms IS NOT NULL)
    INTO amounts, is_cost, has_member_window FROM unnest(gauges) gauge;
    IF has_member_window THEN
      -- The attempts of an account that is still behind get no answer, and are sent again.
      busy := busy || versioned.copy_member_calls(gauges, busy, clock);
    END IF;
    reading := versioned.read_gauges(gauges, clock);
    IF reading.has_lapsed THEN
      PERFORM versioned.release_lapsed_holds(gauges, busy, clock);
    END IF;
    levels := reading.uses;
    answers := answers
      || ROW(NULL, 'gauges', NULL, NULL, NULL, levels, NULL)::versioned.answer;
  END IF;

  FOR g IN
    SELECT account, pool, limits IS NOT NULL AS has_pool, token_plan, candidates, u.*,
           versioned.is_ahead(stamp, clock) AS is_ahead
    FROM (
      SELECT t.account, t.pool, t.limits, max(t.token_plan) AS token_plan,
             array_agg(ROW(
               t.ordinality, CASE WHEN t.tag IS NULL THEN t.retry_key END,
               t.body IS NOT NULL, t.task_id IS NOT NULL,
               CASE WHEN t.retry_key IS NULL THEN false
               -- With `= ANY`, a plan made for an empty table would read all of the account's keys.
               WHEN t.tag IS NULL THEN coalesce((
                 SELECT true FROM retry_keys k WHERE k.account = t.account AND k.key = t.retry_key
               ), (
                 SELECT true FROM retry_keys k
                 WHERE t.alias_key IS NOT NULL AND k.account = t.account AND k.key = t.alias_key))
               ELSE coalesce((
                 SELECT true FROM retry_keys k WHERE k.account = t.account
                   AND k.key BETWEEN versioned.undelivered_key(t.retry_key, '00000000')
                                 AND versioned.undelivered_key(t.retry_key, 'ffffffff') LIMIT 1
               ), (
                 SELECT true FROM running_calls r
                 WHERE t.waits_for_cancel AND r.account = t.account
                   AND r.retry_key BETWEEN t.retry_key AND t.retry_key -- as in find_call
                 ORDER BY r.retry_key LIMIT 1))
               END)::versioned.candidate) AS candidates
      FROM unnest(attempts) WITH ORDINALITY t
      WHERE t.account <> ALL (busy)
      GROUP BY t.account, t.pool, t.limits
    ) grouped, versioned.pool_use(account, pool, limits, clock) u
    -- With the tightest limits first, the batch never pushes a later attempt past its own limit,
    -- so the oldest calls found above stay the right ones to wait for.
    ORDER BY is_ahead DESC, account, pool, room, (candidates[1]).slot
  LOOP
    IF g.is_ahead THEN
      has_stepped := true;
      PERFORM versioned.follow_clock(g.account, g.pool, clock);
      answers := answers || versioned.clock_stepped(clock, g.stamp);
    END IF;
    CONTINUE WHEN has_stepped;

    IF meter = 0 OR g.account <> current_account OR g.pool <> current_pool THEN
      current_account := g.account;
      current_pool := g.pool;
      added := 0;
      meter := meter + 1;
      meter_location := coalesce(g.location, versioned.add_meter(g.account, g.pool, clock));
    END IF;

    FOREACH a IN ARRAY g.candidates LOOP
      repeated := NULL;
      IF a.may_repeat THEN
        attempt := attempts[a.slot];
        repeated := versioned.find_repeated(
          attempt.account, attempt.retry_key, attempt.alias_key, attempt.skill, attempt.tag,
          attempt.follows, attempt.waits_for_cancel, task_retention, unreached_outcomes, clock);
      END IF;
      twin := CASE WHEN a.idempotency_key IS NOT NULL
                   THEN array_position(new_keys, a.idempotency_key) END;
      IF levels IS NOT NULL THEN
        attempt := attempts[a.slot];
        fits := true;
        FOREACH place IN ARRAY attempt.gauges::integer[] LOOP
          fits := fits AND levels[place][1] + versioned.weight(attempt, is_cost[place])
                           <= amounts[place];
        END LOOP;
      END IF;
      IF repeated.verdict IS NOT NULL THEN
        verdict := repeated.verdict;
      ELSIF NOT g.has_pool THEN
        verdict := 'plan_required';
        refusals[a.slot] := verdict;
      ELSIF twin IS NOT NULL THEN
        verdict := 'retry';
        attempt := attempts[twin];
        repeated := ROW(
          verdict, attempt.id, attempt.task_id, attempt.skill, epoch_ms(stamps[twin]), NULL);
      ELSIF added >= g.room OR NOT fits THEN
        verdict := 'rate_limited';
        refusals[a.slot] := verdict;
      ELSIF (CASE WHEN a.is_later_turn
             THEN NOT versioned.take_turn(attempts[a.slot], g.stamp, clock - task_retention) END) THEN
        verdict := 'overtaken';
      ELSE
        verdict := 'admitted';
        IF added = 0 AND g.day <> utc_day(g.stamp) THEN
          meter_location := versioned.start_day(g.account, g.pool, utc_day(g.stamp));
        END IF;
        IF a.may_repeat THEN
          DELETE FROM retry_keys k WHERE k.account = g.account AND k.key = a.idempotency_key;
        END IF;
        IF levels IS NOT NULL THEN
          FOREACH place IN ARRAY attempt.counts_in::integer[] LOOP
            levels[place][1] := levels[place][1] + versioned.weight(attempt, is_cost[place]);
            IF is_cost[place] THEN
              levels[place][2] := levels[place][2] + versioned.weight(attempt, true);
            END IF;
          END LOOP;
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
    advances[meter] := ROW(meter_location, added, g.stamp, g.token_plan)::versioned.advance;
  END LOOP;

  IF has_stepped THEN
    -- Nothing has been decided, and the meters have changed since they were read.
    RETURN answers || versioned.admit(
      attempts, gauges, busy, task_retention, unreached_outcomes, notes_thresholds, clock);
  END IF;

  IF versioned.record_admissions(attempts, numbers, stamps, advances, clock)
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
  END IF;
  RETURN answers;
END $$;
