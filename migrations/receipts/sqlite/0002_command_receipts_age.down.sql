DROP INDEX command_receipts_age;
