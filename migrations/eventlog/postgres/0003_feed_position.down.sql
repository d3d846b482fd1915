ALTER TABLE events DROP COLUMN feed_position, RESET (autovacuum_vacuum_scale_factor, vacuum_index_cleanup);
