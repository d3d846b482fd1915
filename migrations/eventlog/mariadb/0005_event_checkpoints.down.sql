DROP TABLE event_checkpoints;
