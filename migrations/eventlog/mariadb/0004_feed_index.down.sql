DROP INDEX events_feed ON events;
