-- An event has the highest position until a reader of the feed gives it its own.
ALTER TABLE events ADD COLUMN feed_position INTEGER NOT NULL DEFAULT 9223372036854775807;
