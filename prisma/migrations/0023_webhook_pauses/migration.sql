ALTER TABLE subscriptions
  ADD batch_rows     integer,                   -- the most rows in an event; null until one is too large
  ADD accepted_place bigint NOT NULL DEFAULT 0, -- the furthest entry that the receiver has accepted
  ADD paused_at      timestamptz(3),            -- set by a 410, and cleared by an accepted test
  ADD resumed_at     timestamptz(3);

-- The SHA-256 of the body that is sent under this id. An event whose body changes gets a new id.
ALTER TABLE deliveries ADD digest text;

-- What a subscription's receiver was never given, added up.
CREATE TABLE dropped_entries (
  subscription_id uuid NOT NULL,
  cause           text COLLATE "C" NOT NULL, -- refused or purged
  count           bigint NOT NULL,
  first_at        timestamptz(3) NOT NULL,
  last_at         timestamptz(3) NOT NULL,
  feed_from       timestamptz(3),            -- when the earliest refused one entered its feed
  PRIMARY KEY (subscription_id, cause)
);

-- The time by which data is deleted. It has one row, which the first gateway to start writes.
CREATE TABLE trusted_clock (
  id            boolean PRIMARY KEY DEFAULT true CHECK (id),
  trusted_at    timestamptz(3) NOT NULL,
  doubted_since timestamptz(3), -- the trusted time at which the database's clock was found ahead
  least_lead_ms float8          -- the least by which it has been ahead since then
);
