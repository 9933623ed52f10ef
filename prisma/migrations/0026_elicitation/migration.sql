ALTER TABLE running_calls
  -- The call is a later round of an elicitation, whose first round was counted for them all.
  ADD COLUMN is_later_round boolean NOT NULL DEFAULT false,
  -- The call's server has asked a question while it holds the call open on one replica.
  ADD COLUMN is_held boolean NOT NULL DEFAULT false;
