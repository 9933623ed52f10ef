-- How much of each window an account has used. Rolling windows need no counter: admitted calls
-- are numbered, so the use is the last number minus the number of the window's first call.

CREATE FUNCTION epoch_ms(moment timestamptz) RETURNS float8
LANGUAGE sql STABLE AS $$ SELECT round(date_part('epoch', moment) * 1000) $$;

CREATE FUNCTION utc_day(moment timestamptz) RETURNS date
LANGUAGE sql IMMUTABLE AS $$ SELECT (moment AT TIME ZONE INTERVAL '0')::date $$;

CREATE FUNCTION same_month(one date, other date) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
  SELECT date_trunc('month', one::timestamp) = date_trunc('month', other::timestamp)
$$;

-- When call number `wanted` was admitted, given two times that enclose it. Only a lowered limit
-- asks this, so it bisects the index on time rather than have every call pay for one on number.
CREATE FUNCTION time_of_call(
  of_account text, of_pool text, wanted bigint, earliest timestamptz, latest timestamptz
) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
  middle timestamptz;
  probe record;
BEGIN
  WHILE earliest < latest LOOP
    middle := date_trunc('milliseconds', earliest + (latest - earliest) / 2) + INTERVAL '1 ms';
    SELECT c.at, c.number INTO probe FROM calls c
    WHERE c.account = of_account AND c.pool = of_pool AND c.refused = false AND c.at >= middle
    ORDER BY c.at, c.number LIMIT 1;
    IF probe.number <= wanted THEN
      earliest := probe.at;
    ELSE
      latest := middle - INTERVAL '1 ms';
    END IF;
  END LOOP;
  RETURN earliest;
END $$;

-- The calls after `since`, and the time of the one that must leave the window to free a slot.
-- No row if the window is empty or has no limit.
CREATE FUNCTION rolling_use(meter meters, since timestamptz, max_calls bigint)
RETURNS TABLE (used bigint, oldest timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT meter.last_number - c.number + 1,
         CASE WHEN meter.last_number - c.number < max_calls THEN c.at
              ELSE time_of_call(meter.account, meter.pool, meter.last_number - max_calls + 1,
                                c.at, meter.last_at) END
  FROM calls c
  WHERE max_calls IS NOT NULL AND meter.last_at > since
    AND c.account = meter.account AND c.pool = meter.pool AND c.refused = false AND c.at > since
  ORDER BY c.at, c.number LIMIT 1
$$;

-- Always one row. `stamp` is the time that a call admitted now would get: never before the last
-- call's, so that numbers and times stay in one order when the clock steps back.
CREATE FUNCTION pool_use(
  of_account text, of_pool text, clock timestamptz,
  per_second bigint, per_minute bigint, per_hour bigint
) RETURNS TABLE (
  last_number bigint, is_new boolean, stamp timestamptz,
  second_used bigint, minute_used bigint, hour_used bigint, day_used bigint, month_used bigint,
  second_oldest timestamptz, minute_oldest timestamptz, hour_oldest timestamptz
)
LANGUAGE sql STABLE AS $$
  SELECT coalesce(m.last_number, 0), m.account IS NULL, greatest(clock, m.last_at),
         coalesce(in_second.used, 0), coalesce(in_minute.used, 0), coalesce(in_hour.used, 0),
         CASE WHEN m.day = utc_day(greatest(clock, m.last_at)) THEN m.day_count ELSE 0 END,
         CASE WHEN same_month(m.day, utc_day(greatest(clock, m.last_at)))
              THEN m.month_count ELSE 0 END,
         in_second.oldest, in_minute.oldest, in_hour.oldest
  FROM (SELECT) AS always
  LEFT JOIN meters m ON m.account = of_account AND m.pool = of_pool
  LEFT JOIN rolling_use(m, clock - INTERVAL '1 second', per_second) in_second ON true
  LEFT JOIN rolling_use(m, clock - INTERVAL '1 minute', per_minute) in_minute ON true
  LEFT JOIN rolling_use(m, clock - INTERVAL '1 hour', per_hour) in_hour ON true
$$;
