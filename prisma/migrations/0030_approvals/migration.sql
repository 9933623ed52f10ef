-- The rule that refused a call, for the outcomes denied and approval_required.
ALTER TABLE calls ADD rule text COLLATE "C";

-- Requests that a rule holds until an admin decides. src/rules/approvals has their life cycle.
CREATE TABLE approvals (
  id          uuid PRIMARY KEY,
  account     text COLLATE "C" NOT NULL,
  subject     text COLLATE "C" NOT NULL,
  client      text COLLATE "C",
  skill       text COLLATE "C" NOT NULL,
  rule        text COLLATE "C" NOT NULL,
  request_key uuid NOT NULL,             -- a hash of the subject and the unmasked request
  status      text COLLATE "C" NOT NULL, -- waiting and approved both mean lapsed after expires_at
  task_id     uuid,                      -- the task that it answers, or that its call began
  body        text,                      -- the masked message, as JSON, until that is purged
  created_at  timestamptz(3) NOT NULL,
  expires_at  timestamptz(3) NOT NULL,
  ends_at     timestamptz(3) NOT NULL,   -- when it was denied, used or pushed out; else expires_at
  decided_at  timestamptz(3),
  decided_by  text,
  reason      text,
  call_id     uuid,                      -- the call that used it
  in_feed     boolean NOT NULL DEFAULT false
);
CREATE INDEX approvals_by_request ON approvals (account, request_key, expires_at);
CREATE INDEX approvals_by_account ON approvals (account, created_at, id);
CREATE INDEX approvals_by_creation ON approvals (created_at, id);
CREATE INDEX approvals_waiting ON approvals (account, expires_at) WHERE status = 'waiting';
CREATE INDEX approvals_by_call ON approvals (call_id) WHERE call_id IS NOT NULL;
CREATE INDEX approvals_with_content ON approvals (ends_at, id) WHERE body IS NOT NULL;
CREATE INDEX approvals_outside_feed ON approvals (created_at) WHERE NOT in_feed;

-- The calls in which each rule masked something, by the hour. The ledger does not record masks.
CREATE TABLE mask_counts (
  hour    timestamptz(3) NOT NULL,
  rule    text COLLATE "C" NOT NULL,
  count   bigint NOT NULL,
  last_at timestamptz(3) NOT NULL,
  PRIMARY KEY (hour, rule)
);
