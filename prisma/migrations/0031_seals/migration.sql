-- Older replicas must be stopped.

-- The chain of seals. Each statement holds the digest of the one before. Rows are never changed or
-- purged, since a checkpoint of any age may name one.
CREATE TABLE seals (
  number    bigint PRIMARY KEY,  -- 1, 2, 3...
  statement text NOT NULL,       -- JSON
  mac       text NOT NULL        -- of the statement, with a key that is derived from the secret
);

-- The sealed rows of one table, up to 500 to a page. A page goes when its last row is purged.
CREATE TABLE seal_pages (
  id           text COLLATE "C" PRIMARY KEY, -- the seal that added it, a dot, and 0, 1, 2...
  source       text COLLATE "C" NOT NULL,    -- calls, refunds or changes
  first_number bigint NOT NULL,              -- the range of its rows' times in ms, or of change ids
  last_number  bigint NOT NULL,
  salt         text NOT NULL,                -- replaced whenever the entries are
  entries      bytea NOT NULL                -- for each row: its number, its id and its digest
);
CREATE INDEX seal_pages_by_range ON seal_pages (source, first_number, last_number);
ALTER TABLE seal_pages ALTER entries SET STORAGE EXTERNAL;

-- Null in the pages of earlier releases, and of feeds that are not sealed.
ALTER TABLE feed_pages ADD awaits_seal boolean;
CREATE INDEX feed_pages_awaiting_seal ON feed_pages (feed, last_place) WHERE awaits_seal;

ALTER TABLE refunds ADD awaits_seal boolean NOT NULL DEFAULT true;
CREATE INDEX refunds_awaiting_seal ON refunds (at) WHERE awaits_seal;

-- The latest runs of `ostiary verify`, so that any replica can say how one is going.
CREATE TABLE verifications (
  id      uuid PRIMARY KEY,
  seen_at timestamptz(3) NOT NULL, -- when its replica last reported
  report  text NOT NULL,           -- JSON
  mac     text NOT NULL
);
