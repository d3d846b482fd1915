ALTER TABLE events DROP COLUMN feed_position;
