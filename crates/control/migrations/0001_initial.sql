-- One text serves SQLite and PostgreSQL, so every column is TEXT or BIGINT.
-- Times are microseconds since the Unix epoch.

CREATE TABLE plans (
    name TEXT PRIMARY KEY,
    max_vcpus BIGINT NOT NULL,
    max_memory_bytes BIGINT NOT NULL
);

INSERT INTO plans VALUES ('free', 2, 4294967296), ('paid', 8, 17179869184);

CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    plan TEXT NOT NULL REFERENCES plans (name)
);

INSERT INTO accounts VALUES ('default', 'paid');

CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    account TEXT NOT NULL REFERENCES accounts (name),
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    hash TEXT PRIMARY KEY,
    project TEXT NOT NULL REFERENCES projects (id),
    role TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE secrets (
    project TEXT NOT NULL REFERENCES projects (id),
    name TEXT NOT NULL,
    sealed TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (project, name)
);

CREATE TABLE images (
    project TEXT NOT NULL REFERENCES projects (id),
    -- In canonical form, so that `app` and `app:latest` are one image.
    reference TEXT NOT NULL,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    image TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (project, reference)
);

CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL REFERENCES projects (id),
    name TEXT,
    -- 'kept', 'for_request' or 'deleted'. A deleted row stays until its host has let go.
    life TEXT NOT NULL,
    generation BIGINT NOT NULL,
    settings TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    forked_from TEXT,
    UNIQUE (project, name)
);

CREATE INDEX sandboxes_in_order ON sandboxes (project, created_at, id);
CREATE INDEX sandboxes_by_expiry ON sandboxes (expires_at);
CREATE INDEX sandboxes_by_life ON sandboxes (life);

-- Snapshots and named templates.
CREATE TABLE originals (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL REFERENCES projects (id),
    kind TEXT NOT NULL,
    name TEXT,
    details TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    log TEXT NOT NULL,
    UNIQUE (project, kind, name)
);

CREATE INDEX originals_in_order ON originals (project, kind, created_at, id);

CREATE TABLE idempotency_keys (
    project TEXT NOT NULL REFERENCES projects (id),
    key TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    -- Ids, with commas between them.
    made TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (project, key)
);

CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
