-- Older replicas must be stopped.

-- Prepaid amounts, which add to an account's monthly `total` budget. Rows are never purged, so that
-- an id is never accepted twice. They change only under the account's lock.
CREATE TABLE credits (
  account       text COLLATE "C" NOT NULL,
  number        integer NOT NULL,            -- 1, 2, 3... within the account
  id            text COLLATE "C" NOT NULL,
  amount        bigint NOT NULL,
  until         timestamptz(3),
  written_until text,                        -- as it was sent, such as 90d
  added_at      timestamptz(3) NOT NULL,
  refund_of     uuid,                        -- the call, if a refund of ended credits made this row
  balance_after bigint NOT NULL,             -- the account's balance once this was added

  -- Calls that held credits before `ends_at` may still be paid from `remaining` after it.
  remaining     bigint NOT NULL CHECK (remaining >= 0),
  ends_at       timestamptz(3) NOT NULL,     -- `until`, or when it was voided, or infinity
  voided_at     timestamptz(3),
  voided        bigint NOT NULL DEFAULT 0,   -- what voiding took at once, because no call held it
  noted_percent integer NOT NULL DEFAULT 0,  -- the highest threshold of `balance_after` announced
  -- An index on `remaining` itself would need a new entry for every payment.
  is_spent      boolean GENERATED ALWAYS AS (remaining = 0) STORED,
  PRIMARY KEY (account, number),
  UNIQUE (account, id)
) WITH (fillfactor = 50);
CREATE INDEX credits_unspent ON credits (account, ends_at, number) WHERE NOT is_spent;

-- One row for each call that was refunded, never changed or purged. It repeats the columns that
-- usage is grouped by, because it outlives the call's own row.
CREATE TABLE refunds (
  call_id    uuid PRIMARY KEY,
  at         timestamptz(3) NOT NULL,        -- of the refund
  cost       bigint NOT NULL,
  credited   bigint NOT NULL,                -- the part of `cost` that went back to credits
  billable   boolean NOT NULL,
  account    text COLLATE "C" NOT NULL,
  subject    text COLLATE "C" NOT NULL,
  client     text COLLATE "C",
  credential text COLLATE "C",
  skill      text COLLATE "C" NOT NULL,
  pool       text COLLATE "C" NOT NULL,
  plan       text COLLATE "C",
  protocol   text COLLATE "C" NOT NULL,
  outcome    text COLLATE "C" NOT NULL
);
CREATE INDEX refunds_by_time ON refunds (at);

-- Both are set when a call ends, and are null unless credits paid for some of it.
ALTER TABLE calls
  ADD credited bigint,
  ADD paid_from text;                        -- JSON: what each credit paid, by its number
ALTER TABLE pending_totals ADD credited bigint;
ALTER TABLE daily_totals ADD credited numeric NOT NULL DEFAULT 0;
ALTER TABLE usage_days ADD credited numeric NOT NULL DEFAULT 0;

-- The last four are null unless the call's account has had credits.
ALTER TABLE running_calls
  ADD credit_hold bigint NOT NULL DEFAULT 0, -- the part of `hold` that is on credits
  ADD credits_at timestamptz(3),             -- it may be paid from credits that end after this
  ADD budget bigint,                         -- the monthly `total` that it was admitted under
  ADD budget_from date,                      -- the first day of that month
  ADD budget_to date;                        -- the first day of the next

-- A threshold of credits has the period `credits` and no pool. That keeps it out of the unique
-- index, as two additions on one day may leave the same balance.
ALTER TABLE thresholds ALTER pool DROP NOT NULL;
