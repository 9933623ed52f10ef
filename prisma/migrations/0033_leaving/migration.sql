-- A change here advances the account's revision, by which replicas learn of it.
CREATE TABLE suspended_members (
  account text COLLATE "C" NOT NULL,
  subject text COLLATE "C" NOT NULL,
  since   timestamptz(3) NOT NULL DEFAULT now(),
  PRIMARY KEY (account, subject)
);

-- Recognises a forgotten account or member that calls again. The digests have a key that is not in
-- the database, and a row is purged once its pseudonym has no suspension, recent use or credits.
CREATE TABLE forgotten_ids (
  account_digest text COLLATE "C" NOT NULL,
  subject_digest text COLLATE "C" NOT NULL,  -- empty for the whole account
  folder_digest  text,                       -- of the name of the whole account's private folder
  key_check      text NOT NULL,              -- differs once the secret has changed
  salt           text NOT NULL,              -- without it, no pseudonym can be derived again
  account        text COLLATE "C" NOT NULL,  -- as the other tables name it
  subject        text COLLATE "C" NOT NULL,  -- the member's pseudonym, or empty
  forgotten_at   timestamptz(3) NOT NULL DEFAULT now(),
  is_finished    boolean NOT NULL,
  revision       bigint NOT NULL,            -- of the keys
  PRIMARY KEY (account_digest, subject_digest)
);

-- The file's plans, prices and rules as they were last recorded, to compare the next ones with.
CREATE TABLE file_terms (
  id          boolean PRIMARY KEY DEFAULT true CHECK (id),
  version     text NOT NULL,  -- of the configuration that they came from
  terms       text NOT NULL,  -- JSON text
  recorded_at timestamptz(3) NOT NULL DEFAULT now()
);
