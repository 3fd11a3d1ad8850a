-- Model requests whose tokens are not in the run's counts.
ALTER TABLE runs ADD COLUMN uncounted_requests INTEGER NOT NULL DEFAULT 0;
