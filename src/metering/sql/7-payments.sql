-- Paying for calls from credits, just before `settle` ends them. 2-credits.sql has the invariants.
-- A charge goes on the part of its hold that is on the month's budget, and the rest on credits.

-- A call that is about to end. `short` is the part of its charge above what it holds of the budget.
CREATE TYPE versioned.charge AS (
  slot integer, id uuid, account text COLLATE "C", cost bigint, short bigint,
  credits_at timestamptz, budget bigint, budget_from date, budget_to date
);

-- The fields are columns of calls.
CREATE TYPE versioned.payment AS (credited bigint, paid_from text);

CREATE TYPE versioned.unspent AS (location tid, number integer, ends_at timestamptz, remaining bigint);

-- A row's share of `amount`, when rows take it in order. `through` sums the rows up to this one.
CREATE FUNCTION versioned.share_of(amount numeric, own bigint, through numeric) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(0, least(own, amount - through + own))::bigint $$;

-- Of several endings of one call, the first wins, as it does in `settle`.
CREATE FUNCTION versioned.charges_of(settlements versioned.settlement[], payers text[])
RETURNS versioned.charge[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT array_agg(ROW(
            slot, id, account, cost, greatest(0, cost - hold + credit_hold),
            credits_at, budget, budget_from, budget_to)::versioned.charge)
          FROM (SELECT DISTINCT ON (s.id) ordinality AS slot, s.id, s.account, r.*,
                       least(s.cost, r.hold) * s.is_billable::integer AS cost
                FROM unnest(settlements) WITH ORDINALITY s, LATERAL (
                  SELECT at, hold, credit_hold, credits_at, budget, budget_from, budget_to
                  FROM running_calls
                  WHERE account = s.account AND scatter = uuid_hash(s.id) AND id = s.id LIMIT 1) r
                WHERE s.kind = 'ending' AND s.account = ANY (payers) AND r.at = s.at AND r.hold > 0
                ORDER BY s.id, ordinality) ending);
END $$;

-- Calls usually cost less than their holds, so a budget that is fully held is seldom fully spent,
-- and credits must not pay while some of it is unspent. So the ending calls are charged to the
-- unspent budget first. If running calls held that part, their holds move to credits in exchange.
CREATE FUNCTION versioned.move_to_budget(month versioned.charge, unspent numeric, charges versioned.charge[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH running AS (
    SELECT r.ctid AS location, r.id,
           CASE WHEN c.id IS NOT NULL THEN c.cost - c.short ELSE 0 END AS paid,
           CASE WHEN c.id IS NULL THEN r.hold - r.credit_hold ELSE 0 END AS held,
           CASE WHEN (c.budget, c.budget_from, c.budget_to)
                   = (month.budget, month.budget_from, month.budget_to) THEN c.short ELSE 0 END AS short
    FROM running_calls r LEFT JOIN unnest(charges) c ON c.id = r.id
    WHERE r.account = month.account AND r.day >= month.budget_from AND r.day < month.budget_to
      AND r.hold > 0
  ), moved AS (
    SELECT taken, least(taken, taken + held - room) AS exchanged
    FROM (SELECT unspent - sum(paid) AS room, sum(held) AS held, sum(short) AS short FROM running) sums,
         LATERAL (SELECT least(short, room) AS taken) wanted
  ), changes AS (
    SELECT location, versioned.share_of(exchanged, held, sum(held) OVER (ORDER BY id))
                   - versioned.share_of(taken, short, sum(short) OVER (ORDER BY id)) AS more
    FROM running, moved
  )
  UPDATE running_calls r
  SET credit_hold = credit_hold + more,
      credits_at = CASE WHEN more > 0 THEN least(credits_at, month.credits_at) ELSE credits_at END,
      budget = coalesce(budget, month.budget), budget_from = coalesce(budget_from, month.budget_from),
      budget_to = coalesce(budget_to, month.budget_to)
  FROM changes WHERE r.ctid = location AND more <> 0;
END $$;

-- Spends the credits, those that end soonest first, and returns the payments by slot. `payers` are
-- the batch's accounts that have had credits, and whose locks the caller holds.
CREATE FUNCTION versioned.pay_from_credits(
  settlements versioned.settlement[], payers text[], notes_thresholds boolean, clock timestamptz
) RETURNS versioned.payment[] LANGUAGE plpgsql AS $$
DECLARE
  charges versioned.charge[] := versioned.charges_of(settlements, payers);
  payments versioned.payment[];
  spent versioned.unspent[];
  month record;
  payer record;
  c versioned.charge;
  credit versioned.unspent;
  funds versioned.unspent[];
  owed bigint;
  part bigint;
  parts text;
BEGIN
  FOR month IN
    SELECT ROW(NULL, NULL, account, NULL, NULL, credits_at, budget, budget_from, budget_to)
             ::versioned.charge AS terms, budget - used.cost AS unspent
    FROM (SELECT account, min(credits_at) AS credits_at, budget, budget_from, budget_to
          FROM unnest(charges) WHERE short > 0 AND budget > 0
          GROUP BY account, budget, budget_from, budget_to) months,
    LATERAL (SELECT coalesce(sum(cost - credited), 0) AS cost FROM usage_days d
             WHERE d.account = months.account AND subject = ''
               AND day >= budget_from AND day < budget_to) used
    WHERE budget > used.cost
  LOOP
    PERFORM versioned.move_to_budget(month.terms, month.unspent, charges);
    charges := versioned.charges_of(settlements, payers);
  END LOOP;

  FOR payer IN
    SELECT owing.*, ARRAY(
      SELECT ROW(ctid, number, ends_at, remaining)::versioned.unspent FROM credits
      WHERE account = owing.account AND NOT is_spent AND ends_at > owing.since
      ORDER BY ends_at, number) AS unspent
    FROM (SELECT account, min(credits_at) AS since, array_agg(charge) AS own
          FROM unnest(charges) charge WHERE short > 0 GROUP BY account) owing
  LOOP
    funds := payer.unspent;
    FOREACH c IN ARRAY payer.own LOOP
      owed := c.short;
      parts := NULL;
      FOR place IN 1..cardinality(funds) LOOP
        credit := funds[place];
        CONTINUE WHEN credit.ends_at <= c.credits_at OR credit.remaining = 0;
        part := least(owed, credit.remaining);
        funds[place].remaining := credit.remaining - part;
        parts := coalesce(parts || ',"', '{"') || credit.number::text || '":' || part::text;
        owed := owed - part;
        EXIT WHEN owed = 0;
      END LOOP;
      payments[c.slot] := ROW(nullif(c.short - owed, 0), parts || '}')::versioned.payment;
    END LOOP;
    spent := spent || funds;
  END LOOP;
  IF spent IS NULL THEN
    RETURN NULL;
  END IF;

  UPDATE credits SET remaining = s.remaining FROM unnest(spent) s
  WHERE credits.ctid = s.location AND credits.remaining <> s.remaining;
  IF notes_thresholds THEN
    PERFORM versioned.note_credit_thresholds(account, NULL, clock)
    FROM (SELECT DISTINCT account FROM unnest(charges) WHERE short > 0) paid;
  END IF;
  RETURN payments;
END $$;
