-- One row for each idempotency key that has taken effect. The tenant is empty if there is none.
CREATE TABLE command_receipts (
    tenant         TEXT NOT NULL,
    key_digest     TEXT NOT NULL,
    lock_version   INTEGER NOT NULL,
    created_at     TIMESTAMP NOT NULL,
    request_digest TEXT NOT NULL,
    result         BLOB,
    PRIMARY KEY (tenant, key_digest)
);
