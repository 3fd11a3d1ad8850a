CREATE TABLE runs (
    id TEXT NOT NULL UNIQUE,
    tool TEXT NOT NULL,
    title TEXT NOT NULL,
    cwd TEXT NOT NULL,
    project TEXT NOT NULL,
    state TEXT NOT NULL,
    activity TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    started_ms INTEGER,
    updated_ms INTEGER NOT NULL,
    session TEXT,
    tokens_in INTEGER,
    tokens_cached INTEGER,
    tokens_out INTEGER,
    -- The process that runs it; NULL once it has ended.
    owner TEXT,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- Its end has been reported or announced.
    collected INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX runs_by_age ON runs (created_ms);
CREATE INDEX unfinished_runs ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX uncollected_runs ON runs (created_ms) WHERE collected = 0;

CREATE TABLE parts (
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (run, name)
) STRICT;

-- The agent's tool calls, as JSON, written as they happen.
CREATE TABLE steps (
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    position INTEGER NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (run, position)
) STRICT;
