-- Noting that a day or month limit is 80% or 100% used, in the commit that makes it so. None of
-- this runs unless a webhook wants it.
--
-- Calls count when they are admitted. A budget goes by charges, since most of a hold is usually
-- given back. A settlement does not know its limits, so when charges plus holds pass a threshold,
-- the admission leaves a row without `reached_at` for the settlements to check. A refusal reaches
-- both thresholds only if the charges alone leave no room for the call.

-- Whether a call does not fit in a budget and its credits, even without the running calls' holds.
CREATE FUNCTION versioned.is_short(hold bigint, budget bigint, levels bigint[], place integer)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT hold > greatest(0, budget - levels[place][1] + levels[place][2]) + coalesce(levels[place][4], 0)
$$;

-- Runs after a batch's admissions, which `levels` already include.
CREATE FUNCTION versioned.note_thresholds(
  attempts versioned.attempt[], refusals text[], stamps timestamptz[],
  gauges versioned.gauge[], levels bigint[], clock timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH decided AS MATERIALIZED (
    SELECT a.account, a.pool, a.limits, a.limited_by AS places, a.hold,
           stamps[ordinality] IS NULL AS is_refused, greatest(stamps[ordinality], clock) AS at
    FROM unnest(attempts) WITH ORDINALITY a
    WHERE stamps[ordinality] IS NOT NULL OR refusals[ordinality] = 'rate_limited'
  ), uses AS (
    SELECT d.account, '' AS subject, d.pool, l.period, false AS is_cost, l.amount, 1 AS renews_on,
           CASE WHEN l.period = 'day' THEN m.day_count * (m.day = utc_day(d.at))::integer
                ELSE m.month_count * same_month(m.day, utc_day(d.at))::integer END AS used,
           0 AS held, false AS is_short, d.at,
           date_trunc(l.period, utc_day(d.at)::timestamp)::date AS starts_on
    FROM decided d, unnest(d.limits) l,
         LATERAL (SELECT day, day_count, month_count FROM meters
                  WHERE account = d.account AND pool = d.pool AND l.rolling_ms IS NULL LIMIT 1) m
    UNION ALL
    SELECT g.account, g.subject, coalesce(g.pool, ''), g.period, g.is_cost, g.amount, g.renews_on,
           levels[place][1], held,
           g.is_cost AND d.is_refused AND versioned.is_short(d.hold, g.amount, levels, place), d.at,
           versioned.period_start(g, utc_day(clock), date_trunc('month', utc_day(clock)::timestamp))
    FROM decided d, unnest(d.places::integer[]) place, unnest(gauges[place:place]) g,
         LATERAL (SELECT CASE WHEN g.is_cost THEN levels[place][2] ELSE 0 END AS held) running
    WHERE g.period IN ('day', 'month') AND g.amount > 0
  )
  INSERT INTO thresholds (account, subject, pool, period, starts_on, is_cost, amount, percent,
                          renews_on, used, noted_at, reached_at)
  SELECT account, subject, pool, period, starts_on, is_cost, amount, percent,
         max(renews_on), max(used - held), max(at),
         CASE WHEN NOT is_cost OR bool_or(is_short) THEN clock END
  FROM uses u, unnest('{80, 100}'::integer[]) percent
  WHERE (is_short OR used * 100 >= amount * percent) AND NOT EXISTS (
    SELECT FROM thresholds t
    WHERE (t.account, t.subject, t.pool, t.period, t.starts_on, t.is_cost, t.amount, t.percent)
        = (u.account, u.subject, u.pool, u.period, u.starts_on, u.is_cost, u.amount, percent.percent)
      AND t.reached_at IS NOT NULL OFFSET 0)
  GROUP BY account, subject, pool, period, starts_on, is_cost, amount, percent
  ON CONFLICT (account, subject, pool, period, starts_on, is_cost, amount, percent) DO UPDATE SET
    used = excluded.used, noted_at = excluded.noted_at, reached_at = excluded.reached_at;

  IF refusals IS NOT NULL THEN
    PERFORM versioned.note_credit_thresholds(g.account, min(a.hold - g.amount), clock)
    FROM unnest(attempts) WITH ORDINALITY a, unnest(a.limited_by::integer[]) place,
         unnest(gauges[place:place]) g
    WHERE refusals[a.ordinality] = 'rate_limited' AND levels[place][4] IS NOT NULL
      AND versioned.is_short(a.hold, g.amount, levels, place)
    GROUP BY g.account;
  END IF;
END $$;

-- Runs after a batch's settlements, and marks the noted thresholds that charges have now reached. A
-- call skips rows that were noted before it began, because their limit may have been raised since.
CREATE FUNCTION versioned.reach_thresholds(
  settlements versioned.settlement[], busy text[], clock timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE thresholds t SET used = charged.cost, reached_at = clock
  FROM (SELECT account, min(at) AS at FROM unnest(settlements)
        WHERE is_billable AND account <> ALL (busy) GROUP BY account) s,
       LATERAL (SELECT ctid AS location, *, (subject, pool, period) = ('', '', 'month') AS takes_credits
                FROM thresholds
                WHERE account = s.account AND noted_at >= s.at AND reached_at IS NULL OFFSET 0) near,
       LATERAL (SELECT least(coalesce(sum(cost - credited * takes_credits::integer), 0), 9007199254740992)
                       AS cost FROM usage_days
                WHERE account = near.account AND subject = near.subject AND day >= near.starts_on
                  AND day <= utc_day(near.noted_at) AND near.pool IN (pool, '')) charged
  WHERE t.ctid = near.location AND charged.cost * 100 >= near.amount * near.percent;
END $$;

-- Notes when an account has used 80% or 100% of the balance that it had after credits were last
-- added. `lacking` is the amount of credits that a refused call would need even in a new month.
-- Such a refusal reaches both thresholds, unless the call needs more than that whole balance.
CREATE FUNCTION versioned.note_credit_thresholds(of_account text, lacking bigint, clock timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH passed AS (
    SELECT number, balance_after, used, percent
    FROM (SELECT number, balance_after, noted_percent FROM credits
          WHERE account = of_account AND refund_of IS NULL ORDER BY number DESC LIMIT 1) latest,
    LATERAL (SELECT greatest(0, latest.balance_after - coalesce(sum(remaining), 0)) AS used
             FROM credits WHERE account = of_account AND NOT is_spent AND ends_at > clock) gone,
    unnest('{80, 100}'::integer[]) percent
    WHERE percent > noted_percent
      AND (used * 100 >= balance_after * percent OR lacking <= balance_after)
  ), noted AS (
    UPDATE credits SET noted_percent = (SELECT max(percent) FROM passed)
    WHERE account = of_account AND number = (SELECT max(number) FROM passed)
  )
  INSERT INTO thresholds (account, subject, period, starts_on, is_cost, amount, percent, renews_on,
                          used, noted_at, reached_at)
  SELECT of_account, '', 'credits', utc_day(clock), true, balance_after, percent, 1, used, clock, clock
  FROM passed;
END $$;
