-- An event has the highest position until a reader of the feed gives it its own. That
-- leaves a dead index entry in the readers' way, so the table is vacuumed early.
ALTER TABLE events
    ADD COLUMN feed_position bigint NOT NULL DEFAULT 9223372036854775807,
    SET (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on);
