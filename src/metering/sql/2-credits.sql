-- Holding credits. They add to the gauge that `takes_credits`: the monthly `total` budget.
-- - The part of a call's hold that does not fit in that budget is its `credit_hold`.
-- - A call may be paid from any credits that had not ended at its `credits_at`.
-- - For every time, the credit holds taken since then fit in the credits that end after it. So
--   whatever ends meanwhile, each running call can be paid for.
-- 7-payments.sql spends them, and credits/credit-store.ts adds, voids and refunds them.

-- How an admitted call will be paid for. The fields are columns of running_calls.
CREATE TYPE versioned.funding AS (credit_hold bigint, budget bigint, budget_from date, budget_to date);

-- How much of the running calls' credit holds cannot be paid from credits that have ended.
CREATE FUNCTION versioned.held_beyond_ended(of_account text, clock timestamptz) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT greatest(0, max(uncovered)) FROM (
    SELECT sum(amount) OVER (ORDER BY at DESC, amount DESC) AS uncovered FROM (
      SELECT credits_at, credit_hold FROM running_calls
      WHERE account = of_account AND credit_hold > 0 AND deadline > clock
      UNION ALL
      SELECT ends_at, -remaining FROM credits
      WHERE account = of_account AND NOT is_spent AND ends_at <= clock
    ) steps (at, amount)) sums);
END $$;

-- Null unless the attempt must fit a monthly `total` budget, and its account has had credits.
CREATE FUNCTION versioned.funding_of(
  a versioned.attempt, gauges versioned.gauge[], levels bigint[], clock timestamptz
) RETURNS versioned.funding LANGUAGE plpgsql STABLE AS $$
DECLARE
  place integer;
  g versioned.gauge;
  first_day date;
BEGIN
  FOREACH place IN ARRAY a.limited_by::integer[] LOOP
    CONTINUE WHEN levels[place][3] IS NULL;
    g := gauges[place];
    first_day := versioned.period_start(g, utc_day(clock), date_trunc('month', utc_day(clock)::timestamp));
    RETURN ROW(
      greatest(0, a.hold - greatest(0, g.amount - levels[place][1])), g.amount, first_day,
      versioned.day_of_month(date_trunc('month', first_day::timestamp) + INTERVAL '1 month', g.renews_on));
  END LOOP;
  RETURN NULL;
END $$;

-- Why an attempt does not fit. If its price is above a whole monthly budget, no wait can help, unless
-- the plan is prepaid or the account buys credits. calls/refusals.ts checks the other budgets.
CREATE FUNCTION versioned.refusal_of(a versioned.attempt, gauges versioned.gauge[], levels bigint[])
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  place integer;
BEGIN
  FOREACH place IN ARRAY a.limited_by::integer[] LOOP
    IF gauges[place].takes_credits AND levels[place][3] IS NULL
       AND gauges[place].amount BETWEEN 1 AND a.hold - 1 THEN
      RETURN 'plan_required';
    END IF;
  END LOOP;
  RETURN 'rate_limited';
END $$;
