-- Meters: how many calls an account has made in a pool, in each window. These files are installed
-- in order, each using those before it. To follow a call, start at 9-entry-points.sql.
--
-- A day or a month is a counter on the meter. A rolling window needs none: admitted calls are
-- numbered, so its use is the last number, less the number of its first call, less the calls
-- between them that never reached their skill.

CREATE FUNCTION versioned.ms(amount float8) RETURNS interval
LANGUAGE sql IMMUTABLE AS $$ SELECT amount * INTERVAL '1 ms' $$;

-- Whether the clock has stepped back since `stamp`. A step of under a second is waited out.
CREATE FUNCTION versioned.is_ahead(stamp timestamptz, clock timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT stamp > clock + INTERVAL '1 second' $$;

-- Brings a meter back to a clock that has stepped back. Its last call counts as made just now, and
-- the others keep their distance from it, so that no window loses a call. The caller holds the
-- account's lock. `step_ms` is null if the meter was not ahead of the clock.
CREATE FUNCTION versioned.follow_clock(
  of_account text, of_pool text, clock timestamptz, OUT step_ms float8
) LANGUAGE plpgsql AS $$
DECLARE
  m meters;
  today date := utc_day(clock);
  days usage_days[];
BEGIN
  SELECT * INTO m FROM meters
  WHERE account = of_account AND pool = of_pool AND versioned.is_ahead(last_at, clock);
  IF NOT FOUND THEN
    RETURN;
  END IF;
  step_ms := epoch_ms(m.last_at) - epoch_ms(clock);

  UPDATE clock_steps
  SET shift_ms = shift_ms + step_ms, last_at = last_at - versioned.ms(step_ms)
  WHERE account = of_account AND pool = of_pool;
  IF m.last_number > m.step_number THEN
    INSERT INTO clock_steps (account, pool, first_number, last_number, shift_ms, last_at)
    VALUES (of_account, of_pool, m.step_number + 1, m.last_number, step_ms, clock);
  END IF;

  UPDATE running_calls
  SET day = least(day, today), deadline = least(deadline, clock + versioned.ms(lifetime_ms))
  WHERE account = of_account AND pool = of_pool;

  -- What was counted on a day that has not yet come was really used today.
  IF m.day > today THEN
    WITH early AS (
      DELETE FROM usage_days WHERE account = of_account AND pool = of_pool AND day >= today
      RETURNING subject, calls, cost, credited
    )
    SELECT array_agg(ROW(of_account, subject, today, of_pool, calls, cost, credited)::usage_days)
    INTO days FROM early;
    INSERT INTO usage_days (account, subject, day, pool, calls, cost, credited)
    SELECT of_account, subject, today, of_pool, sum(calls * (subject <> '')::integer), sum(cost),
           sum(credited)
    FROM unnest(days) GROUP BY subject;
    SELECT m.day_count + coalesce(sum(calls), 0) INTO m.day_count FROM unnest(days) WHERE subject = '';
    SELECT m.day_count + coalesce(sum(calls), 0) INTO m.month_count FROM usage_days
    WHERE account = of_account AND subject = '' AND pool = of_pool AND same_month(day, today);
  END IF;
  UPDATE meters
  SET last_at = clock, step_at = clock, step_number = last_number, steps = steps + 1,
      day = today, day_count = m.day_count, month_count = m.month_count,
      copied_number = 0, copied_at = NULL
  WHERE account = of_account AND pool = of_pool;
END $$;

-- The first call after `since` among those with these numbers, whose times are in order. The
-- index tests every entry on a page against its conditions; `+ 0` keeps the numbers out of them.
CREATE FUNCTION versioned.first_call(
  m meters, since timestamptz, first_number bigint, last_number bigint
) RETURNS TABLE (number bigint, at timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT c.number, c.at FROM calls c
  WHERE c.account = m.account AND c.pool = m.pool AND c.refused = false AND c.at > since
    AND c.number + 0 BETWEEN first_number AND last_number AND first_number <= last_number
  ORDER BY c.at, c.number LIMIT 1
$$;

-- The first call after `since`, by times that allow for clock steps. `counted` is how many calls
-- from that one on use a rolling window.
CREATE FUNCTION versioned.calls_after(
  m meters, since timestamptz, OUT at timestamptz, OUT counted bigint, OUT is_counted boolean
) LANGUAGE plpgsql STABLE AS $$
DECLARE
  first bigint;
  place integer;
  unreached unreached_calls;
BEGIN
  IF m.step_at > since THEN
    SELECT c.number, c.at - versioned.ms(s.shift_ms) INTO first, at
    FROM (SELECT * FROM clock_steps s
          WHERE s.account = m.account AND s.pool = m.pool AND s.last_at > since
          ORDER BY s.last_number LIMIT 1) s,
         versioned.first_call(m, since + versioned.ms(s.shift_ms), s.first_number, s.last_number) c;
  END IF;
  IF first IS NULL THEN
    SELECT c.number, c.at INTO first, at
    FROM versioned.first_call(m, since, m.step_number + 1, m.last_number) c;
  END IF;
  counted := coalesce(m.last_number - first + 1, 0);
  is_counted := true;

  IF m.last_unreached_number >= first THEN
    SELECT * INTO unreached FROM unreached_calls u
    WHERE u.account = m.account AND u.pool = m.pool AND u.block >= first / 1024
    ORDER BY u.block LIMIT 1;
    counted := counted - coalesce(m.unreached_count - unreached.earlier, 0);
    IF unreached.block = first / 1024 THEN
      place := first % 1024;
      counted := counted + bit_count(substring(unreached.bits FOR place));
      is_counted := get_bit(unreached.bits, place) = 0;
    END IF;
  END IF;
END $$;

-- limit_use's slow path, for a window that is over its limit, or has unreached calls or a clock step.
-- That is rare, so it bisects the index on time: an index on number would slow every call.
CREATE FUNCTION versioned.search_window(m meters, since timestamptz, amount bigint)
RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  earliest record := versioned.calls_after(m, since);
  used bigint := earliest.counted;
  staying bigint := least(used, amount); -- the wanted call and those after it
  latest timestamptz := m.last_at;
  middle timestamptz;
  probe record;
BEGIN
  IF used = 0 THEN
    RETURN ARRAY[0, NULL];
  END IF;
  WHILE earliest.at < latest AND NOT (earliest.counted = staying AND earliest.is_counted) LOOP
    middle := date_trunc('milliseconds', earliest.at + (latest - earliest.at) / 2);
    probe := versioned.calls_after(m, middle);
    IF probe.counted >= staying THEN
      earliest := probe;
    ELSE
      latest := middle;
    END IF;
  END LOOP;
  RETURN ARRAY[used, epoch_ms(earliest.at)];
END $$;

-- One limit's [used, oldest]: `oldest` is the time of the call that must leave a rolling window to
-- free a slot. Always one row.
CREATE FUNCTION versioned.limit_use(m meters, l versioned.quota, since timestamptz, today date)
RETURNS TABLE (use float8[])
LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN l.period = 'day' AND m.day = today THEN ARRAY[m.day_count::float8, NULL]
    WHEN l.period = 'month' AND (m.day = today OR same_month(m.day, today))
      THEN ARRAY[m.month_count::float8, NULL]
    WHEN m.step_at > since OR m.last_unreached_number >= c.number
         OR m.last_number - c.number >= l.amount
      THEN versioned.search_window(m, since, l.amount)
    ELSE ARRAY[coalesce(m.last_number - c.number + 1, 0), epoch_ms(c.at)]
  END
  FROM (SELECT) AS always
  LEFT JOIN LATERAL (
    SELECT * FROM versioned.first_call(m, since, m.step_number + 1, m.last_number)
    WHERE m.last_at > since
  ) c ON true
  OFFSET 0
$$;

-- An account's use of a pool's limits, always as one row. `location` (a ctid) and `day` are null if
-- it has no meter yet. `room` is how many more calls pass every limit. `stamp` is the time that a call
-- admitted now would get: never before the last call's, so that numbers and times stay in one order.
CREATE FUNCTION versioned.pool_use(
  of_account text, of_pool text, limits versioned.quota[], clock timestamptz
) RETURNS TABLE (
  location tid, last_number bigint, day date, stamp timestamptz, room float8, uses float8[]
) LANGUAGE sql STABLE AS $$
  SELECT m.ctid, coalesce(m.last_number, 0), m.day, greatest(clock, m.last_at), room, uses
  FROM (SELECT) AS always
  LEFT JOIN meters m ON m.account = of_account AND m.pool = of_pool
  CROSS JOIN LATERAL (
    SELECT min(l.amount - use[1]) AS room, array_agg(use) AS uses
    FROM unnest(limits) l, versioned.limit_use(
      m, l, clock - versioned.ms(l.rolling_ms), utc_day(greatest(clock, m.last_at)))
  ) measured
$$;
