-- The limits that a pool's meter does not answer: cost, concurrency, members, totals, and months
-- that start on another day. A plan without them runs none of this.
--
-- A period's use is its rows in usage_days, plus the running calls that were admitted in it. A
-- member's rolling window goes by numbers, as an account's does, in a copy of the last hour's calls.

-- One limit on one holder, as gauges.ts writes it. A batch lists each once.
CREATE TYPE versioned.gauge AS (
  account text COLLATE "C",
  pool text COLLATE "C",    -- null for all pools
  subject text COLLATE "C", -- empty for the whole account
  period text,              -- a window's name, or 'concurrent'
  rolling_ms integer,
  renews_on integer,
  is_cost boolean,
  amount bigint
);

-- The day of this month, or the month's last if it has no such day.
CREATE FUNCTION versioned.day_of_month(month timestamp, day integer) RETURNS date
LANGUAGE sql IMMUTABLE AS $$
  SELECT least(month::date + (day - 1), (month + INTERVAL '1 month')::date - 1)
$$;

-- Null for a gauge that is not by the calendar.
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

-- A member's key in member_calls. A probe tests a whole page's entries, and one short key makes
-- that several times quicker. It changes at a clock step, after which the calls are copied again.
CREATE FUNCTION versioned.member_key(account text, pool text, steps integer, subject text)
RETURNS uuid LANGUAGE sql STABLE AS $$
  SELECT encode(substr(sha256(convert_to(ROW(account, pool, steps, subject)::text, 'UTF8')), 1, 16),
                'hex')::uuid
$$;

-- A member's first call after `since`.
CREATE FUNCTION versioned.member_call_after(of_member uuid, since timestamptz)
RETURNS TABLE (place bigint, at timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT c.place, c.at FROM member_calls c WHERE c.member = of_member AND c.at > since
  ORDER BY c.at, c.number LIMIT 1
$$;

CREATE FUNCTION versioned.last_member_call(of_member uuid)
RETURNS TABLE (place bigint, at timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT c.place, c.at FROM member_calls c WHERE c.member = of_member
  ORDER BY c.at DESC, c.number DESC LIMIT 1
$$;

-- Copies into member_calls what the pools with a member's rolling window have admitted since the
-- last copy. That is usually one batch, but an hour's calls when the limit is new. So that no
-- statement is long, it stops after a few thousand, and returns the accounts that are still behind.
CREATE FUNCTION versioned.copy_member_calls(
  gauges versioned.gauge[], busy text[], clock timestamptz
) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  budget integer := 4096;
  slice integer := greatest(16, budget / cardinality(gauges));
  copied integer;
  still_behind text[];
BEGIN
  LOOP
    WITH behind AS MATERIALIZED (
      -- Times are in order only between two clock steps, so each round stays between two.
      SELECT m.location, m.account, m.pool, m.steps,
             greatest(m.copied_number + 1, coalesce(s.first_number, m.step_number + 1)) AS first,
             coalesce(s.last_number, m.last_number) AS last,
             versioned.ms(coalesce(s.shift_ms, 0)) AS shift,
             -- Reaches as far as a window could if the clock stepped back by an hour.
             greatest(m.copied_at, m.last_at - INTERVAL '3601 s', clock - INTERVAL '2 h') AS since
      FROM (SELECT DISTINCT account, pool FROM unnest(gauges)
            WHERE rolling_ms IS NOT NULL AND account <> ALL (busy)) wanted,
      LATERAL (SELECT ctid AS location, * FROM meters
               WHERE account = wanted.account AND pool = wanted.pool
                 AND copied_number < last_number LIMIT 1) m
      LEFT JOIN LATERAL (
        SELECT * FROM clock_steps
        WHERE m.step_number > m.copied_number
          AND account = m.account AND pool = m.pool AND last_number > m.copied_number
        ORDER BY last_number LIMIT 1) s ON true
    ), found AS (
      SELECT b.location, b.last, c.*, versioned.member_key(b.account, b.pool, b.steps, subject) AS member
      FROM behind b LEFT JOIN LATERAL (
        SELECT number, at - b.shift AS at, subject, outcome, unreached FROM calls
        WHERE account = b.account AND pool = b.pool AND refused = false
          AND at >= b.since + b.shift AND number + 0 BETWEEN b.first AND b.last
        ORDER BY calls.at, number LIMIT slice) c ON true
    ), copies AS (
      INSERT INTO member_calls (member, at, number, place)
      SELECT member, at, number, row_number() OVER (PARTITION BY member ORDER BY number)
               + coalesce((SELECT place FROM versioned.last_member_call(f.member)), 0)
      FROM found f WHERE number IS NOT NULL AND NOT is_unreached(unreached, outcome)
    ), moved AS (
      UPDATE meters m SET copied_number = f.number, copied_at = greatest(m.copied_at, f.at)
      FROM (SELECT location, count(*) AS calls, max(at) AS at,
                   CASE WHEN count(*) = slice THEN max(number) ELSE max(last) END AS number
            FROM found GROUP BY location) f
      WHERE m.ctid = f.location
      RETURNING m.account, f.calls, m.copied_number < m.last_number AS is_behind
    )
    SELECT sum(calls), array_agg(account) FILTER (WHERE is_behind) INTO copied, still_behind
    FROM moved;
    budget := budget - copied;
    EXIT WHEN still_behind IS NULL OR budget <= 0;
    slice := greatest(slice, budget / cardinality(still_behind));
  END LOOP;
  RETURN still_behind;
END $$;

-- When the member's call in this place was made. Only a lowered limit asks, so it bisects.
CREATE FUNCTION versioned.member_call_time(
  of_member uuid, wanted bigint, earliest timestamptz, latest timestamptz
) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
  middle timestamptz;
  probe record;
BEGIN
  WHILE earliest < latest LOOP
    middle := date_trunc('milliseconds', earliest + (latest - earliest) / 2);
    SELECT * INTO probe FROM versioned.member_call_after(of_member, middle);
    IF probe.place <= wanted THEN
      earliest := probe.at;
    ELSE
      latest := middle;
    END IF;
  END LOOP;
  RETURN earliest;
END $$;

-- A member's rolling window's [used, oldest], as in limit_use. No row if it is empty.
CREATE FUNCTION versioned.member_window(g versioned.gauge, clock timestamptz)
RETURNS TABLE (use bigint[])
LANGUAGE sql STABLE AS $$
  SELECT ARRAY[last.place - first.place + 1, epoch_ms(CASE
           WHEN last.place - first.place < g.amount THEN first.at
           ELSE versioned.member_call_time(m.key, last.place - g.amount + 1, first.at, last.at)
         END)::bigint]
  FROM (SELECT versioned.member_key(account, pool, steps, g.subject) AS key FROM meters
        WHERE account = g.account AND pool = g.pool LIMIT 1) m,
       versioned.member_call_after(m.key, clock - versioned.ms(g.rolling_ms)) first,
       versioned.last_member_call(m.key) last
$$;

-- For each gauge, its use and a detail: of a cost, how much of it is held; of a rolling window, the
-- time of the call that must leave it. `has_lapsed` is whether a hold was left out as overdue.
CREATE FUNCTION versioned.read_gauges(
  gauges versioned.gauge[], clock timestamptz, OUT uses bigint[], OUT has_lapsed boolean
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
    END), bool_or((g).is_cost AND running.has_lapsed)
  INTO uses, has_lapsed
  FROM (SELECT g, versioned.period_start(g, today, this_month) AS since
        FROM unnest(gauges) g OFFSET 0) periods,
  LATERAL (
    SELECT count(*) FILTER (WHERE deadline > clock) AS live,
           count(*) FILTER (WHERE day >= since) AS calls,
           coalesce(sum(hold) FILTER (WHERE deadline > clock AND day >= since), 0) AS held,
           bool_or(deadline <= clock AND hold > 0) AS has_lapsed
    FROM running_calls
    WHERE (g).rolling_ms IS NULL AND versioned.covers(g, account, pool, subject)
  ) running,
  LATERAL (
    SELECT coalesce(sum(calls), 0)::bigint AS calls, coalesce(sum(cost), 0) AS cost FROM usage_days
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
    UPDATE running_calls SET hold = 0
    WHERE versioned.covers(g, account, pool, subject) AND deadline <= clock AND hold > 0;
  END LOOP;
END $$;

-- The meters under these gauges that the clock has stepped back behind.
CREATE FUNCTION versioned.meters_ahead(gauges versioned.gauge[], clock timestamptz)
RETURNS TABLE (account text, pool text, last_at timestamptz)
LANGUAGE sql STABLE AS $$
  SELECT m.* FROM (SELECT DISTINCT g.account FROM unnest(gauges) g) gauged,
  LATERAL (SELECT m.account, m.pool, m.last_at FROM meters m
           WHERE m.account = gauged.account AND versioned.is_ahead(m.last_at, clock) OFFSET 0) m
$$;

-- Takes calls that never reached their skill out of their members' windows, by moving the later
-- ones up. Those are few: the member's calls that came while these were running.
CREATE FUNCTION versioned.remove_member_calls(removed member_calls[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  r record;
BEGIN
  FOR r IN
    SELECT member, min(at) AS at, array_agg(place ORDER BY place) AS places
    FROM unnest(removed) GROUP BY member
  LOOP
    UPDATE member_calls SET place = place - width_bucket(place, r.places)
    WHERE member = r.member AND at >= r.at AND place > r.places[1];
  END LOOP;
END $$;
