-- Format 1 on MariaDB: what lockstep stored, as the database spells it. Do not edit.

CREATE TABLE customers (
    id           char(36) NOT NULL PRIMARY KEY,
    lock_version bigint NOT NULL,
    name         text NOT NULL,
    nickname     text,
    active       boolean NOT NULL,
    visits       bigint NOT NULL,
    score        double NOT NULL,
    ratio        double NOT NULL,
    timeout      bigint NOT NULL,
    avatar       blob,
    token        uuid NOT NULL,
    referrer     text,
    credit       decimal(10,2) NOT NULL,
    labels       json NOT NULL,
    settings     json,
    extras       json NOT NULL,
    document     json,
    tags         json NOT NULL,
    counts       json,
    digests      json,
    devices      json,
    logins       json,
    joined_at    datetime(6) NOT NULL,
    seen_at      timestamp(6) NULL,
    renewed_at   datetime,
    born         date NOT NULL,
    source       text NOT NULL,
    created_at   datetime NOT NULL DEFAULT '2024-01-01 00:00:00'
) CHARACTER SET utf8mb4;

CREATE TABLE orders (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    lock_version bigint NOT NULL,
    status       text NOT NULL
) CHARACTER SET utf8mb4;

CREATE TABLE order_lines (
    order_id     bigint NOT NULL REFERENCES orders (id),
    sku          varchar(20) NOT NULL,
    position     integer NOT NULL,
    quantity     integer NOT NULL,
    options      json,
    added_at     datetime(6) NOT NULL,
    PRIMARY KEY (order_id, sku)
) CHARACTER SET utf8mb4;

CREATE TABLE order_remarks (
    order_id     bigint NOT NULL REFERENCES orders (id),
    position     integer NOT NULL,
    body         text NOT NULL,
    PRIMARY KEY (order_id, position)
) CHARACTER SET utf8mb4;

CREATE TABLE accounts (
    id           varchar(20) NOT NULL PRIMARY KEY,
    owner        text,
    balance      bigint NOT NULL
) CHARACTER SET utf8mb4;

ALTER TABLE `accounts` ADD COLUMN `lock_version` BIGINT NOT NULL DEFAULT 1;

CREATE TRIGGER `accounts_raise_version` BEFORE UPDATE ON `accounts` FOR EACH ROW
SET NEW.`lock_version` = IF(NEW.`lock_version` > OLD.`lock_version`, NEW.`lock_version`, OLD.`lock_version` + 1);

-- One row a stream, which its writers lock. Under the default collation, names
-- that differ in case or in trailing spaces would be one stream.
CREATE TABLE event_streams (
    stream_name    VARCHAR(512) NOT NULL PRIMARY KEY,
    stream_version BIGINT       NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin;

CREATE TABLE events (
    stream_name   VARCHAR(512) NOT NULL,
    event_version BIGINT       NOT NULL,
    event_type    TEXT         NOT NULL,
    payload       LONGTEXT     NOT NULL, -- the JSON type refuses deeply nested documents
    metadata      LONGTEXT     NOT NULL,
    recorded_at   DATETIME(6)  NOT NULL,
    UNIQUE (stream_name, event_version)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin;

INSERT INTO customers VALUES (
    '0190b2f0-7c3e-7a11-8f00-000000000001',      -- id
    2,                                           -- lock_version
    'Zoë "Z" O\'Neil 🙂',                         -- name
    '',                                          -- nickname
    1,                                           -- active
    9223372036854775807,                         -- visits
    '0.3333333333333333',                        -- score
    '0.10000000149011612',                       -- ratio
    90000000000,                                 -- timeout
    x'00FF5C27',                                 -- avatar
    'f47ac10b-58cc-4372-a567-0e02b2c3d479',      -- token
    '007',                                       -- referrer
    '10.50',                                     -- credit
    '["vip","é"]',                               -- labels
    '{"theme":"\\u003cdark\\u003e","Since":"2024-05-06T07:08:09.123456Z"}', -- settings
    '{"id":9007199254740993,"list":[1.5,null,true]}', -- extras
    '{"a": [1, 2.50]}',                          -- document
    '["a,\\"b\\"\\\\","","NULL"]',               -- tags
    '[-9223372036854775808,null]',               -- counts
    '["\\\\x00ff","\\\\x",null]',                -- digests
    '["f47ac10b-58cc-4372-a567-0e02b2c3d479"]',  -- devices
    '["2024-05-06T07:08:09Z","2024-05-06T07:08:09.123456Z"]', -- logins
    '2024-05-06 07:08:09.123456',                -- joined_at
    '2024-05-06 07:08:09.120000',                -- seen_at
    '2024-05-06 07:08:09',                       -- renewed_at
    '1990-09-18',                                -- born
    'import',                                    -- source
    '2024-01-01 00:00:00'                        -- created_at
);
INSERT INTO customers VALUES (
    '0190b2f0-7c3e-7a11-8f00-000000000002',      -- id
    1,                                           -- lock_version
    '',                                          -- name
    NULL,                                        -- nickname
    0,                                           -- active
    0,                                           -- visits
    0,                                           -- score
    0,                                           -- ratio
    0,                                           -- timeout
    NULL,                                        -- avatar
    '00000000-0000-0000-0000-000000000000',      -- token
    NULL,                                        -- referrer
    '0.00',                                      -- credit
    'null',                                      -- labels
    NULL,                                        -- settings
    'null',                                      -- extras
    NULL,                                        -- document
    '[]',                                        -- tags
    NULL,                                        -- counts
    NULL,                                        -- digests
    NULL,                                        -- devices
    NULL,                                        -- logins
    '0001-01-01 00:00:00.000000',                -- joined_at
    NULL,                                        -- seen_at
    NULL,                                        -- renewed_at
    '0001-01-01',                                -- born
    '',                                          -- source
    '2024-01-01 00:00:00'                        -- created_at
);

INSERT INTO orders VALUES (1, 2, 'paid');
INSERT INTO orders VALUES (2, 1, 'draft');

INSERT INTO order_lines VALUES (1, 'ink', 1, 1, NULL, '2024-05-06 07:08:09.000000');
INSERT INTO order_lines VALUES (1, 'pad', 2, 5, '[]', '2024-05-06 07:08:09.120000');
INSERT INTO order_lines VALUES (1, 'pen', 0, 2, '["blue"]', '2024-05-06 07:08:09.123456');

INSERT INTO order_remarks VALUES (1, 0, 'ring twice');
INSERT INTO order_remarks VALUES (1, 1, 'fragile');
INSERT INTO order_remarks VALUES (1, 2, 'fragile');

INSERT INTO accounts VALUES ('Ann', 'Ann Lee', 150, 3);
INSERT INTO accounts VALUES ('bob', 'Bob Roy', 0, 1);

INSERT INTO event_streams VALUES ('Audit trail', 1);
INSERT INTO event_streams VALUES ('format_test.Customer-0190b2f0-7c3e-7a11-8f00-000000000001', 1);
INSERT INTO event_streams VALUES ('format_test.Order-1', 2);

INSERT INTO events VALUES ('Audit trail', 1, 'Opened', 'null', '{}', '2024-05-06 07:08:09.120000');
INSERT INTO events VALUES ('format_test.Customer-0190b2f0-7c3e-7a11-8f00-000000000001', 1, 'Imported', '["é", 1.5]', '{"request":"r-1"}', '2024-05-06 07:08:09.123456');
INSERT INTO events VALUES ('format_test.Order-1', 1, 'Placed', '{"Lines":3}', '{}', '2027-01-02 18:52:46.232601');
INSERT INTO events VALUES ('format_test.Order-1', 2, 'order.paid', '{"Cents":1050}', '{}', '2027-01-02 18:52:46.234549');
