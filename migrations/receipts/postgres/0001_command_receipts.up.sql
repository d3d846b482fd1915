-- One row for each idempotency key that has taken effect. The tenant is empty if there is none.
CREATE TABLE command_receipts (
    tenant         text COLLATE "C" NOT NULL,
    key_digest     text COLLATE "C" NOT NULL,
    lock_version   bigint NOT NULL,
    created_at     timestamptz NOT NULL,
    request_digest text COLLATE "C" NOT NULL,
    result         bytea,
    PRIMARY KEY (tenant, key_digest)
);
