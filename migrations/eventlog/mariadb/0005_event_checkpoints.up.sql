-- The last position that each consumer has handled. The row with an empty name holds
-- the last position given.
CREATE TABLE event_checkpoints (
    consumer      VARCHAR(512) NOT NULL PRIMARY KEY,
    feed_position BIGINT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin;
