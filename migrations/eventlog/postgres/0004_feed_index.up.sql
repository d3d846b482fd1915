-- This holds up writers while it runs. On a large table, add CONCURRENTLY and run it
-- outside a transaction.
CREATE INDEX events_feed ON events (feed_position, recorded_at);
