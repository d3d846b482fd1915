-- Format 1 on SQLite: what lockstep stored, as the database spells it. Do not edit.

CREATE TABLE customers (
    id           text NOT NULL PRIMARY KEY,
    lock_version bigint NOT NULL,
    name         text NOT NULL,
    nickname     text,
    active       boolean NOT NULL,
    visits       bigint NOT NULL,
    score        real NOT NULL,
    ratio        real NOT NULL,
    timeout      bigint NOT NULL,
    avatar       blob,
    token        text NOT NULL,
    referrer     text,
    credit       numeric(10,2) NOT NULL,
    labels       text NOT NULL,
    settings     text,
    extras       text NOT NULL,
    document     json,
    tags         text NOT NULL,
    counts       text,
    digests      text,
    devices      text,
    logins       text,
    joined_at    timestamp NOT NULL,
    seen_at      text,
    renewed_at   datetime,
    born         date NOT NULL,
    source       text NOT NULL,
    created_at   datetime NOT NULL DEFAULT '2024-01-01 00:00:00'
);

CREATE TABLE orders (
    id           integer PRIMARY KEY AUTOINCREMENT,
    lock_version bigint NOT NULL,
    status       text NOT NULL
);

CREATE TABLE order_lines (
    order_id     bigint NOT NULL REFERENCES orders (id),
    sku          text NOT NULL,
    position     integer NOT NULL,
    quantity     integer NOT NULL,
    options      text,
    added_at     timestamp NOT NULL,
    PRIMARY KEY (order_id, sku)
);

CREATE TABLE order_remarks (
    order_id     bigint NOT NULL REFERENCES orders (id),
    position     integer NOT NULL,
    body         text NOT NULL,
    PRIMARY KEY (order_id, position)
);

CREATE TABLE accounts (
    id           text NOT NULL PRIMARY KEY,
    owner        text,
    balance      bigint NOT NULL
);

SELECT "accounts"."id" FROM "accounts" LIMIT 0;

ALTER TABLE "accounts" ADD COLUMN "lock_version" BIGINT NOT NULL DEFAULT 1;

CREATE TRIGGER "accounts_raise_version" AFTER UPDATE ON "accounts" FOR EACH ROW
WHEN NEW."lock_version" <= OLD."lock_version"
BEGIN UPDATE "accounts" SET "lock_version" = OLD."lock_version" + 1 WHERE "id" = NEW."id"; END;

-- One row a stream, which its writers lock.
CREATE TABLE event_streams (
    stream_name    TEXT    NOT NULL PRIMARY KEY,
    stream_version INTEGER NOT NULL
);

CREATE TABLE events (
    stream_name   TEXT      NOT NULL,
    event_version INTEGER   NOT NULL,
    event_type    TEXT      NOT NULL,
    payload       TEXT      NOT NULL,
    metadata      TEXT      NOT NULL,
    recorded_at   TIMESTAMP NOT NULL,
    UNIQUE (stream_name, event_version)
);

INSERT INTO customers VALUES (
    '0190b2f0-7c3e-7a11-8f00-000000000001',      -- id
    2,                                           -- lock_version
    'Zoë "Z" O''Neil 🙂',                         -- name
    '',                                          -- nickname
    1,                                           -- active
    9223372036854775807,                         -- visits
    0.33333333333333332,                         -- score
    0.10000000149011612,                         -- ratio
    90000000000,                                 -- timeout
    X'00FF5C27',                                 -- avatar
    'f47ac10b-58cc-4372-a567-0e02b2c3d479',      -- token
    '007',                                       -- referrer
    10.5,                                        -- credit
    X'5B22766970222C22C3A9225D',                 -- labels
    '{"theme":"\u003cdark\u003e","Since":"2024-05-06T07:08:09.123456Z"}', -- settings
    '{"id":9007199254740993,"list":[1.5,null,true]}', -- extras
    '{"a": [1, 2.50]}',                          -- document
    '["a,\"b\"\\","","NULL"]',                   -- tags
    '[-9223372036854775808,null]',               -- counts
    '["\\x00ff","\\x",null]',                    -- digests
    '["f47ac10b-58cc-4372-a567-0e02b2c3d479"]',  -- devices
    '["2024-05-06T07:08:09Z","2024-05-06T07:08:09.123456Z"]', -- logins
    '2024-05-06 07:08:09.123456+00:00',          -- joined_at
    '2024-05-06 07:08:09.120000+00:00',          -- seen_at
    '2024-05-06 07:08:09.000000+00:00',          -- renewed_at
    '1990-09-18 00:00:00.000000+00:00',          -- born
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
    0.0,                                         -- score
    0.0,                                         -- ratio
    0,                                           -- timeout
    NULL,                                        -- avatar
    '00000000-0000-0000-0000-000000000000',      -- token
    NULL,                                        -- referrer
    0,                                           -- credit
    X'6E756C6C',                                 -- labels
    NULL,                                        -- settings
    'null',                                      -- extras
    NULL,                                        -- document
    '[]',                                        -- tags
    NULL,                                        -- counts
    NULL,                                        -- digests
    NULL,                                        -- devices
    NULL,                                        -- logins
    '0001-01-01 00:00:00.000000+00:00',          -- joined_at
    NULL,                                        -- seen_at
    NULL,                                        -- renewed_at
    '0001-01-01 00:00:00.000000+00:00',          -- born
    '',                                          -- source
    '2024-01-01 00:00:00'                        -- created_at
);

INSERT INTO orders VALUES (1, 2, 'paid');
INSERT INTO orders VALUES (2, 1, 'draft');

INSERT INTO order_lines VALUES (1, 'pad', 2, 5, '[]', '2024-05-06 07:08:09.120000+00:00');
INSERT INTO order_lines VALUES (1, 'ink', 1, 1, NULL, '2024-05-06 07:08:09.000000+00:00');
INSERT INTO order_lines VALUES (1, 'pen', 0, 2, '["blue"]', '2024-05-06 07:08:09.123456+00:00');

INSERT INTO order_remarks VALUES (1, 0, 'ring twice');
INSERT INTO order_remarks VALUES (1, 1, 'fragile');
INSERT INTO order_remarks VALUES (1, 2, 'fragile');

INSERT INTO accounts VALUES ('Ann', 'Ann Lee', 150, 3);
INSERT INTO accounts VALUES ('bob', 'Bob Roy', 0, 1);

INSERT INTO event_streams VALUES ('format_test.Customer-0190b2f0-7c3e-7a11-8f00-000000000001', 1);
INSERT INTO event_streams VALUES ('format_test.Order-1', 2);
INSERT INTO event_streams VALUES ('Audit trail', 1);

INSERT INTO events VALUES ('format_test.Customer-0190b2f0-7c3e-7a11-8f00-000000000001', 1, 'Imported', '["é", 1.5]', '{"request":"r-1"}', '2024-05-06 07:08:09.123456+00:00');
INSERT INTO events VALUES ('format_test.Order-1', 1, 'Placed', '{"Lines":3}', '{}', '2027-01-02 18:52:46.189632+00:00');
INSERT INTO events VALUES ('format_test.Order-1', 2, 'order.paid', '{"Cents":1050}', '{}', '2027-01-02 18:52:46.190321+00:00');
INSERT INTO events VALUES ('Audit trail', 1, 'Opened', 'null', '{}', '2024-05-06 07:08:09.120000+00:00');
