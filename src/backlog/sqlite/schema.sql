-- Format 1. Times are milliseconds since 1970.

-- One row, so that nothing has to be counted.
CREATE TABLE counters (
    next_id INTEGER NOT NULL,
    fresh_id INTEGER NOT NULL, -- no job from this id on has ever been claimed
    next_token INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    dead INTEGER NOT NULL
) STRICT;
INSERT INTO counters VALUES (1, 1, 1, 0, 0);

-- Unfinished jobs. A row never changes, so a payload is written once.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    appended_at INTEGER NOT NULL,
    payload BLOB NOT NULL
) STRICT;

-- A row for each unfinished job below fresh_id.
CREATE TABLE claims (
    id INTEGER PRIMARY KEY,
    attempts INTEGER NOT NULL,
    token INTEGER, -- null once the claim is settled
    leased INTEGER NOT NULL, -- whether due_at ends a lease, and not a retry's delay
    due_at INTEGER NOT NULL, -- when it is claimable; 0 once that is known to have passed
    isolated INTEGER NOT NULL,
    failures INTEGER NOT NULL -- the attempts that ended in a retry
) STRICT;
CREATE INDEX claims_by_due_at ON claims (leased, due_at);

CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY,
    attempts INTEGER NOT NULL,
    error TEXT NOT NULL,
    payload BLOB NOT NULL
) STRICT;

CREATE TABLE keys (
    key TEXT PRIMARY KEY,
    id INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_expiry ON keys (expires_at, id);
