-- Holding credits. They add to one gauge, the account's monthly `total` budget.
-- - The part of a call's hold that does not fit in that budget is its `credit_hold`.
-- - A call may be paid from any credits that had not ended at its `credits_at`.
-- - For every time, the credit holds taken since then fit in the credits that end after it. So
--   whatever ends meanwhile, each running call can be paid for.
-- 7-payments.sql spends them, and credits/credit-store.ts adds, voids and refunds them.

-- How an admitted call will be paid for. The fields are columns of running_calls.
CREATE TYPE versioned.funding AS (credit_hold bigint, budget bigint, budget_from date, budget_to date);

CREATE FUNCTION versioned.is_monthly_total(g versioned.gauge) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
  SELECT g.is_cost AND g.pool IS NULL AND g.subject = '' AND g.period = 'month'
$$;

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

-- What is left of the credits that have not ended, and how much of that running calls hold. There
-- is no row if the account has never had credits.
CREATE FUNCTION versioned.credit_balance(of_account text, clock timestamptz)
RETURNS TABLE (balance bigint, held bigint) LANGUAGE sql STABLE AS $$
  SELECT least(coalesce(unspent.balance, 0), 9007199254740992)::bigint,
         CASE WHEN unspent.has_ended THEN versioned.held_beyond_ended(of_account, clock)
              ELSE coalesce(running.held, 0) END::bigint
  FROM (SELECT account FROM credits WHERE account = of_account LIMIT 1) owner,
  LATERAL (SELECT sum(credit_hold) AS held, min(credits_at) AS since FROM running_calls
           WHERE account = owner.account AND credit_hold > 0 AND deadline > clock) running,
  LATERAL (SELECT sum(remaining) FILTER (WHERE ends_at > clock) AS balance,
                  bool_or(ends_at <= clock) AS has_ended
           FROM credits WHERE account = owner.account AND NOT is_spent
             AND ends_at > least(running.since, clock)) unspent
$$;
