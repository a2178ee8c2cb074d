-- Amounts of usage and money are DOUBLE PRECISION, which neither overflows nor rounds to nothing.

ALTER TABLE plans ADD COLUMN max_running_instances BIGINT;
ALTER TABLE plans ADD COLUMN max_requests_per_second BIGINT;
UPDATE plans SET max_requests_per_second = 100 WHERE name = 'free';

ALTER TABLE projects ADD COLUMN spend_cap_usd DOUBLE PRECISION;

ALTER TABLE api_keys ADD COLUMN id TEXT;
ALTER TABLE api_keys ADD COLUMN name TEXT;
UPDATE api_keys SET id = 'key-' || substr(hash, 1, 20);
CREATE UNIQUE INDEX api_keys_by_id ON api_keys (id);
CREATE UNIQUE INDEX api_keys_by_name ON api_keys (project, name);

-- One row.
CREATE TABLE prices (
    cpu_hour_usd DOUBLE PRECISION NOT NULL,
    memory_gib_hour_usd DOUBLE PRECISION NOT NULL,
    state_gb_month_usd DOUBLE PRECISION NOT NULL
);

INSERT INTO prices VALUES (0.05, 0.01, 0.02);

-- How far each sandbox's usage and events have been written.
CREATE TABLE meters (
    sandbox TEXT PRIMARY KEY,
    meter TEXT NOT NULL
);

-- All usage is here once for each way of grouping it.
CREATE TABLE usage (
    project TEXT NOT NULL,
    -- 'sandbox', or 'label:' and a key.
    dimension TEXT NOT NULL,
    -- The hour, or for stored bytes the day, in UTC.
    period BIGINT NOT NULL,
    -- Stands for the period's length and the value, which may be too long for an index.
    digest TEXT NOT NULL,
    value TEXT NOT NULL,
    -- The part of the period in which something was used.
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    cpu_ms DOUBLE PRECISION NOT NULL,
    memory_mib_ms DOUBLE PRECISION NOT NULL,
    state_gb_months DOUBLE PRECISION NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (project, dimension, period, digest)
);

CREATE TABLE events (
    project TEXT NOT NULL,
    -- Counts from 1 in each project.
    number BIGINT NOT NULL,
    type TEXT NOT NULL,
    at BIGINT NOT NULL,
    sandbox TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (project, number)
);

CREATE INDEX events_of_sandboxes ON events (project, sandbox, number);
CREATE INDEX events_by_age ON events (at);
