-- One request to run a skill. src/quota/ledger-records.ts writes these fields in this order.
CREATE TYPE attempt AS (
  id uuid,
  account text COLLATE "C",
  subject text COLLATE "C",
  client text COLLATE "C",
  skill text COLLATE "C",
  pool text COLLATE "C",
  plan text COLLATE "C",
  token_plan text,
  protocol text COLLATE "C",
  has_pool boolean,
  per_second bigint,   -- each limit is null where there is none
  per_minute bigint,
  per_hour bigint,
  per_day bigint,
  per_month bigint,
  lifetime_ms integer, -- until its deadline
  retry_key uuid,
  context_id text,     -- with `body`, the working task to store for long work
  body text
);

-- The answer to an attempt or a settlement. Times are milliseconds since 1970.
CREATE TYPE decision AS (
  slot integer,        -- its place in the array that was sent, from 1
  verdict text,        -- admitted, retry, rate_limited, plan_required or settled
  call_id uuid,        -- for a retry, the call that it repeats
  call_at float8,
  clock float8,
  stamp float8,
  second_used float8,  -- each count includes this call, if it was admitted
  minute_used float8,
  hour_used float8,
  day_used float8,
  month_used float8,
  second_oldest float8,
  minute_oldest float8,
  hour_oldest float8
);

-- One call by its key. Asking for the key's order rules out the other index on `at`, which looks
-- as cheap to the planner while the table is empty.
CREATE FUNCTION find_call(call_at timestamptz, call_id uuid)
RETURNS TABLE (location tid, outcome text, erased boolean, ends_at timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT ctid, outcome, erased, coalesce(at + duration_ms * INTERVAL '1 ms', deadline)
  FROM calls WHERE at = call_at AND id BETWEEN call_id AND call_id ORDER BY id LIMIT 1
$$;

-- Refusals that are alike and in the same second get the same id, and so share a row.
CREATE FUNCTION refusal_id(likeness text, clock timestamptz) RETURNS uuid
LANGUAGE sql STABLE AS $$
  SELECT encode(set_byte(set_byte(substr(
    sha256(convert_to(likeness || floor(date_part('epoch', clock))::bigint::text, 'UTF8')),
    1, 16), 6, 128), 8, 128), 'hex')::uuid
$$;

CREATE FUNCTION record_refusals(attempts attempt[], verdicts text[], clock timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO calls AS c (at, id, count, refused, irregular_outcome,
                          account, subject, client, skill, pool, plan, protocol, outcome)
  SELECT clock,
         refusal_id(ROW(account, subject, client, skill, pool, plan, protocol, verdict)::text, clock),
         count(*), true, verdict, account, subject, client, skill, pool, plan, protocol, verdict
  FROM (SELECT *, verdicts[ordinality] AS verdict FROM unnest(attempts) WITH ORDINALITY) a
  WHERE verdict IN ('rate_limited', 'plan_required')
  GROUP BY account, subject, client, skill, pool, plan, protocol, verdict
  ON CONFLICT (account, id) WHERE refused DO UPDATE SET count = c.count + excluded.count;
END $$;

-- `numbers` and `stamps` are null for the attempts that were not admitted.
CREATE FUNCTION record_admissions(
  attempts attempt[], numbers bigint[], stamps timestamptz[], clock timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH decided AS (
    SELECT a.*, numbers[ordinality] AS number, stamps[ordinality] AS at,
           stamps[ordinality] + lifetime_ms * INTERVAL '1 ms' AS deadline
    FROM unnest(attempts) WITH ORDINALITY a
  ), new_calls AS (
    INSERT INTO calls (at, id, number, deadline, refused,
                       account, subject, client, skill, pool, plan, protocol, outcome)
    SELECT at, id, number, deadline, false,
           account, subject, client, skill, pool, plan, protocol, 'running'
    FROM decided WHERE number IS NOT NULL
  ), new_keys AS (
    INSERT INTO retry_keys (key, call_id, call_at, deadline, account, subject)
    SELECT retry_key, id, at, deadline, account, subject
    FROM decided WHERE number IS NOT NULL AND retry_key IS NOT NULL
  )
  INSERT INTO meters AS m (account, pool, last_number, last_at, day, day_count, month_count,
                           seen_at, token_plan)
  SELECT account, pool, count(number), max(at), utc_day(coalesce(max(at), clock)),
         count(number), count(number), clock, max(token_plan)
  FROM decided GROUP BY account, pool
  ON CONFLICT (account, pool) DO UPDATE SET
    last_number = m.last_number + excluded.last_number,
    last_at = coalesce(excluded.last_at, m.last_at),
    day = CASE WHEN excluded.last_at IS NULL THEN m.day ELSE excluded.day END,
    day_count = excluded.day_count +
      CASE WHEN excluded.last_at IS NULL OR m.day = excluded.day THEN m.day_count ELSE 0 END,
    month_count = excluded.month_count +
      CASE WHEN excluded.last_at IS NULL OR same_month(m.day, excluded.day)
           THEN m.month_count ELSE 0 END,
    seen_at = excluded.seen_at,
    token_plan = excluded.token_plan;
END $$;

-- Decides and records a batch. The caller holds the lock of every account in it.
CREATE FUNCTION admit(attempts attempt[], task_retention interval, clock timestamptz)
RETURNS SETOF decision LANGUAGE plpgsql AS $$
DECLARE
  size integer[] := ARRAY[cardinality(attempts)];
  verdicts text[] := array_fill(NULL::text, size);
  numbers bigint[] := array_fill(NULL::bigint, size);
  stamps timestamptz[] := array_fill(NULL::timestamptz, size);
  new_keys uuid[] := array_fill(NULL::uuid, size);
  has_new_meter boolean := false;
  has_long_work boolean := false;
  r record;
  current_account text;
  current_pool text;
  added bigint; -- admitted by this batch to the current account's pool
  twin integer;
  verdict text;
  call_id uuid;
  call_at timestamptz;
BEGIN
  FOR r IN
    SELECT a.ordinality::integer AS slot, a.id, a.account, a.pool, a.has_pool, a.retry_key,
           a.body IS NOT NULL AS is_long_work, u.*,
           earlier.call_id, earlier.call_at, earlier.still_counts,
           least(a.per_second - u.second_used, a.per_minute - u.minute_used,
                 a.per_hour - u.hour_used, a.per_day - u.day_used,
                 a.per_month - u.month_used) AS room
    FROM unnest(attempts) WITH ORDINALITY a
    CROSS JOIN pool_use(a.account, a.pool, clock, a.per_second, a.per_minute, a.per_hour) u
    LEFT JOIN LATERAL (
      SELECT k.call_id, k.call_at,
             (SELECT NOT c.erased AND c.outcome <> 'unavailable' AND c.ends_at > clock - task_retention
              FROM find_call(k.call_at, k.call_id) c) AS still_counts
      FROM retry_keys k WHERE k.account = a.account AND k.key = a.retry_key LIMIT 1
    ) earlier ON true
    -- With the tightest limits first, the batch never pushes a later attempt past its own limit,
    -- so the oldest calls found above stay the right ones to wait for.
    ORDER BY a.account, a.pool, room, a.ordinality
  LOOP
    IF (r.account, r.pool) IS DISTINCT FROM (current_account, current_pool) THEN
      current_account := r.account;
      current_pool := r.pool;
      added := 0;
      has_new_meter := has_new_meter OR r.is_new;
    END IF;
    twin := CASE WHEN r.retry_key IS NOT NULL THEN array_position(new_keys, r.retry_key) END;
    call_id := NULL;
    call_at := NULL;

    IF NOT r.has_pool THEN
      verdict := 'plan_required';
    ELSIF r.still_counts THEN
      verdict := 'retry';
      call_id := r.call_id;
      call_at := r.call_at;
    ELSIF twin IS NOT NULL THEN
      verdict := 'retry';
      call_id := attempts[twin].id;
      call_at := stamps[twin];
    ELSIF added >= r.room THEN
      verdict := 'rate_limited';
    ELSE
      verdict := 'admitted';
      added := added + 1;
      call_at := r.stamp;
      numbers[r.slot] := r.last_number + added;
      stamps[r.slot] := r.stamp;
      new_keys[r.slot] := r.retry_key;
      has_long_work := has_long_work OR r.is_long_work;
      IF r.call_id IS NOT NULL THEN
        DELETE FROM retry_keys k WHERE k.account = r.account AND k.key = r.retry_key;
      END IF;
    END IF;

    verdicts[r.slot] := verdict;
    RETURN NEXT ROW(
      r.slot, verdict, call_id, epoch_ms(call_at), epoch_ms(clock), epoch_ms(r.stamp),
      r.second_used + added, r.minute_used + added, r.hour_used + added,
      r.day_used + added, r.month_used + added,
      epoch_ms(r.second_oldest), epoch_ms(r.minute_oldest), epoch_ms(r.hour_oldest)
    )::decision;
  END LOOP;

  PERFORM record_admissions(attempts, numbers, stamps, clock);
  IF verdicts && ARRAY['rate_limited', 'plan_required'] THEN
    PERFORM record_refusals(attempts, verdicts, clock);
  END IF;
  IF has_new_meter THEN
    INSERT INTO accounts (id, created_at)
    SELECT DISTINCT account, clock FROM unnest(attempts) ON CONFLICT DO NOTHING;
  END IF;
  IF has_long_work THEN
    INSERT INTO tasks (id, created_at, updated_at, sealed, account, subject, skill, state,
                       context_id, body)
    SELECT id, stamps[ordinality], stamps[ordinality], false, account, subject, skill, 'working',
           context_id, body
    FROM unnest(attempts) WITH ORDINALITY
    WHERE body IS NOT NULL AND numbers[ordinality] IS NOT NULL;
  END IF;
END $$;
