CREATE INDEX events_feed ON events (feed_position, recorded_at);
