-- Older replicas must be stopped.

-- Both are set when a call ends. They are null in the rows of earlier releases, where the outcome
-- alone said these things. Read them through the two functions below.
ALTER TABLE calls
  ADD billable boolean,
  ADD unreached boolean;       -- it ended before its service was reached
ALTER TABLE pending_totals ADD billable boolean, ADD unreached boolean;

CREATE FUNCTION is_billable(billable boolean, outcome text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
  SELECT coalesce(billable, outcome IN ('completed', 'rejected', 'canceled'))
$$;

CREATE FUNCTION is_unreached(unreached boolean, outcome text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(unreached, outcome = 'unavailable') $$;

ALTER TABLE running_calls
  DROP is_measured,
  ADD replica uuid,            -- the one that runs it; null if that was an earlier release
  ADD is_cancel_asked boolean NOT NULL DEFAULT false;
