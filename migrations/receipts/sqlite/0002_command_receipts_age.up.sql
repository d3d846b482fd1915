CREATE INDEX command_receipts_age ON command_receipts (created_at);
