-- One row for each idempotency key that has taken effect. The tenant is empty if there is none.
CREATE TABLE command_receipts (
    tenant         VARCHAR(512) NOT NULL,
    key_digest     VARCHAR(64) NOT NULL,
    lock_version   BIGINT NOT NULL,
    created_at     DATETIME(6) NOT NULL,
    request_digest VARCHAR(64) NOT NULL,
    result         LONGBLOB,
    PRIMARY KEY (tenant, key_digest)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin;
