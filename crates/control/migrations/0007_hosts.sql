-- A single machine has no rows in these tables, and '' as the host of all that it has.

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    details TEXT NOT NULL
);

-- One row. It is raised before anything changes hands.
CREATE TABLE epoch (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    epoch BIGINT NOT NULL
);

ALTER TABLE sandboxes ADD COLUMN host TEXT NOT NULL DEFAULT '';
-- How it came there, as JSON.
ALTER TABLE sandboxes ADD COLUMN moved TEXT NOT NULL DEFAULT 'null';
CREATE INDEX sandboxes_by_host ON sandboxes (host);

-- The host of each drive and volume. It is written before the disk is made.
CREATE TABLE homes (
    disk TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    -- As JSON: null, or the regions that the host has yet to take the drive from.
    pending TEXT NOT NULL
);

CREATE INDEX homes_by_host ON homes (host);

-- Of the members of projects' networks, and of cubes.
CREATE TABLE addresses (
    id TEXT PRIMARY KEY,
    address BIGINT NOT NULL
);
