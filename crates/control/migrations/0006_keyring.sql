-- The keys that every control plane of a cluster needs, sealed. One row; a single machine has none.
CREATE TABLE keyring (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    -- NULL from a transfer until the first control plane has started.
    secrets_key TEXT,
    other_keys TEXT NOT NULL
);
