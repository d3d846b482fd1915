-- The last position that each consumer has handled. The row with an empty name holds
-- the last position given.
CREATE TABLE event_checkpoints (
    consumer      text COLLATE "C" PRIMARY KEY,
    feed_position bigint NOT NULL
);
