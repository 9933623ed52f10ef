-- Gauges: the limits that a meter cannot count. They are on cost, concurrency, members, totals, and
-- months that start on another day than the first. A plan without them runs none of this.
--
-- A period's use is its rows in usage_days, plus the running calls that were admitted in it.

-- The day of this month, or the month's last if it has no such day.
CREATE FUNCTION versioned.day_of_month(month timestamp, day integer) RETURNS date
LANGUAGE sql IMMUTABLE AS $$
  SELECT least(month::date + (day - 1), (month + INTERVAL '1 month')::date - 1)
$$;

-- The first day of the gauge's current period. Null unless it counts by day or month.
CREATE FUNCTION versioned.period_start(g versioned.gauge, today date, this_month timestamp)
RETURNS date LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN g.period = 'day' THEN today
    WHEN g.period <> 'month' THEN NULL
    WHEN today >= versioned.day_of_month(this_month, g.renews_on)
      THEN versioned.day_of_month(this_month, g.renews_on)
    ELSE versioned.day_of_month(this_month - INTERVAL '1 month', g.renews_on)
  END
$$;

CREATE FUNCTION versioned.covers(g versioned.gauge, account text, pool text, subject text)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT account = g.account AND (g.pool IS NULL OR pool = g.pool)
     AND (g.subject = '' OR subject = g.subject)
$$;

-- Each gauge's level, [used, detail, free credits, all credits]. A cost's detail is how much of it
-- is held, and a rolling window's is the time of the call that must leave it. A gauge that takes
-- credits leaves out what they pay or hold, and only it has the last two, if the account has had any.
-- `has_lapsed`: an overdue hold was left out.
CREATE FUNCTION versioned.read_gauges(
  gauges versioned.gauge[], clock timestamptz,
  OUT uses bigint[], OUT has_lapsed boolean, OUT has_credits boolean
) LANGUAGE plpgsql STABLE AS $$
DECLARE
  today date := utc_day(clock);
  this_month timestamp := date_trunc('month', today::timestamp);
BEGIN
  SELECT array_agg(CASE
    WHEN (g).rolling_ms IS NOT NULL
      THEN coalesce((SELECT use FROM versioned.member_window(g, clock)), '{0, NULL}')
    WHEN (g).period = 'concurrent' THEN ARRAY[running.live, NULL]
    -- Past 2^53 it is over every limit, and JavaScript could not count it.
    WHEN (g).is_cost THEN ARRAY[least(ended.cost + running.held, 9007199254740992)::bigint,
                                least(running.held, 9007199254740992)::bigint]
    WHEN (g).subject <> '' THEN ARRAY[ended.calls + running.calls, NULL]
    -- An account's rows count its running calls too, and its meters have the latest day's.
    ELSE ARRAY[ended.calls + (SELECT coalesce(sum(day_count), 0)::bigint FROM meters
                              WHERE versioned.covers(g, account, pool, '') AND day >= since), NULL]
    END || CASE WHEN NOT is_funded THEN '{NULL, NULL}' ELSE (
      SELECT ARRAY[balance - CASE WHEN has_ended THEN versioned.held_beyond_ended((g).account, clock)
                                  ELSE running.credits_held END, balance]::bigint[]
      FROM (SELECT coalesce(sum(remaining) FILTER (WHERE ends_at > clock), 0) AS balance,
                   bool_or(ends_at <= clock) AS has_ended
            FROM credits WHERE account = (g).account AND NOT is_spent
              AND ends_at > least(running.credits_at, clock)) unspent)
    END),
    bool_or((g).is_cost AND running.has_lapsed), bool_or(is_funded)
  INTO uses, has_lapsed, has_credits
  FROM (SELECT g, versioned.period_start(g, today, this_month) AS since,
               g.takes_credits AND EXISTS (SELECT FROM credits WHERE account = g.account OFFSET 0)
                 AS is_funded
        FROM unnest(gauges) g OFFSET 0) periods,
  LATERAL (
    SELECT count(*) FILTER (WHERE deadline > clock AND NOT is_later_round) AS live,
           count(*) FILTER (WHERE day >= since AND NOT is_later_round) AS calls,
           coalesce(sum(hold - credit_hold * (g).takes_credits::integer)
                      FILTER (WHERE deadline > clock AND day >= since), 0) AS held,
           coalesce(sum(credit_hold) FILTER (WHERE deadline > clock), 0) AS credits_held,
           min(credits_at) AS credits_at,
           bool_or(deadline <= clock AND hold > 0) AS has_lapsed
    FROM running_calls
    WHERE (g).rolling_ms IS NULL AND versioned.covers(g, account, pool, subject)
  ) running,
  LATERAL (
    SELECT coalesce(sum(calls), 0)::bigint AS calls,
           coalesce(sum(CASE WHEN (g).takes_credits THEN cost - credited ELSE cost END), 0) AS cost
    FROM usage_days
    WHERE subject = (g).subject AND day >= since AND versioned.covers(g, account, pool, subject)
  ) ended;
END $$;

-- What an overdue call held may now be spent by others, so it can no longer be charged.
CREATE FUNCTION versioned.release_lapsed_holds(
  gauges versioned.gauge[], busy text[], clock timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  g versioned.gauge;
BEGIN
  FOREACH g IN ARRAY gauges LOOP
    CONTINUE WHEN NOT g.is_cost OR g.account = ANY (busy);
    UPDATE running_calls SET hold = 0, credit_hold = 0
    WHERE versioned.covers(g, account, pool, subject) AND deadline <= clock AND hold > 0;
  END LOOP;
END $$;

-- Brings the gauges up to date, and reads them. `skipped` are the busy accounts, and those whose
-- member_calls are still behind: their attempts get no answer, and are sent again.
CREATE FUNCTION versioned.refresh_gauges(
  gauges versioned.gauge[], busy text[], clock timestamptz,
  OUT levels bigint[], OUT has_credits boolean, OUT skipped text[], OUT clock_step_ms float8
) LANGUAGE plpgsql AS $$
DECLARE
  reading record;
BEGIN
  SELECT max(versioned.follow_clock(account, pool, clock)) INTO clock_step_ms
  FROM (SELECT DISTINCT account FROM unnest(gauges) WHERE account <> ALL (busy)) gauged,
  LATERAL (SELECT pool FROM meters m
           WHERE m.account = gauged.account AND versioned.is_ahead(last_at, clock) OFFSET 0) ahead;
  skipped := busy;
  IF EXISTS (SELECT FROM unnest(gauges) WHERE rolling_ms IS NOT NULL) THEN
    skipped := busy || versioned.copy_member_calls(gauges, busy, clock);
  END IF;
  reading := versioned.read_gauges(gauges, clock);
  IF reading.has_lapsed THEN
    PERFORM versioned.release_lapsed_holds(gauges, skipped, clock);
  END IF;
  levels := reading.uses;
  has_credits := reading.has_credits;
END $$;

CREATE FUNCTION versioned.fits_gauges(a versioned.attempt, gauges versioned.gauge[], levels bigint[])
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  place integer;
BEGIN
  FOREACH place IN ARRAY a.limited_by::integer[] LOOP
    -- Credits do not have to make up for a budget that was lowered below what had been spent.
    IF levels[place][1] + (CASE WHEN gauges[place].is_cost THEN coalesce(a.hold, 0) ELSE 1 END)
       > gauges[place].amount AND (a.hold <= levels[place][3]
         + greatest(0, gauges[place].amount - levels[place][1])) IS NOT TRUE THEN
      RETURN false;
    END IF;
  END LOOP;
  RETURN true;
END $$;

-- Counts an admitted call in the levels.
CREATE FUNCTION versioned.raise_levels(
  a versioned.attempt, credit_hold bigint, gauges versioned.gauge[], INOUT levels bigint[]
) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  place integer;
BEGIN
  FOREACH place IN ARRAY a.counts_in::integer[] LOOP
    IF NOT gauges[place].is_cost THEN
      levels[place][1] := levels[place][1] + 1;
    ELSIF credit_hold > 0 AND gauges[place].takes_credits THEN
      levels[place][1] := levels[place][1] + a.hold - credit_hold;
      levels[place][2] := levels[place][2] + a.hold - credit_hold;
      levels[place][3] := levels[place][3] - credit_hold;
    ELSIF a.hold IS NOT NULL THEN
      levels[place][1] := levels[place][1] + a.hold;
      levels[place][2] := levels[place][2] + a.hold;
    END IF;
  END LOOP;
END $$;
