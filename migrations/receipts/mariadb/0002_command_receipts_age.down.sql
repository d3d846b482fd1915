DROP INDEX command_receipts_age ON command_receipts;
