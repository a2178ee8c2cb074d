-- Drives and volumes are rows of `originals`. A sandbox's are listed as JSON, in the order of its slots.
ALTER TABLE sandboxes ADD COLUMN mounts TEXT NOT NULL DEFAULT '[]';

-- Which sandbox has which. A row goes only once the sandbox's host has let go of it.
CREATE TABLE mounts (
    disk TEXT NOT NULL REFERENCES originals (id),
    sandbox TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    -- The disk again if the sandbox may write to it, so that no two may.
    written TEXT UNIQUE,
    PRIMARY KEY (disk, sandbox)
);

CREATE INDEX mounts_of_sandboxes ON mounts (sandbox);
