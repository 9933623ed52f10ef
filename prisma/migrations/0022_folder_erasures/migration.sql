-- When all of an account's tasks were last erased. Each replica then empties the account's folder.
CREATE TABLE folder_erasures (
  account   text COLLATE "C" PRIMARY KEY,
  erased_at timestamptz(3) NOT NULL
);
