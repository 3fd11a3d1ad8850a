-- Model requests whose tokens are not in the run's counts.
ALTER TABLE runs ADD COLUMN uncounted_requests INTEGER NOT NULL DEFAULT 0;
-- In US dollars.
ALTER TABLE runs ADD COLUMN cost REAL;
ALTER TABLE runs ADD COLUMN parent TEXT;
-- The characters of its reports and parts that callers were given after its end.
ALTER TABLE runs ADD COLUMN read_chars INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;

-- What other processes have to tell a live run's agent, until its owner has taken it.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;
