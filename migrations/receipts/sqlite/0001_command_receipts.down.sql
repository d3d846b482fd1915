DROP TABLE command_receipts;
