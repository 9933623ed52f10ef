-- A member's rolling windows. They are counted by subtracting numbers, as an account's are. The table
-- member_calls is a copy of the last hour's calls, in which `place` numbers each member's own.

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

-- The time of the member's call in this place. Only a lowered limit needs it, so bisecting will do.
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
