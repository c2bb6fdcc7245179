-- Calls a slow payment provider in the middle of a transaction.
\set id random(1, 1000)
BEGIN;
UPDATE orders SET state = 'paying' WHERE id = :id /*route='%2Forders%2Fpay',file='payments%2Fcharge.py',team='payments'*/;
\sleep 1500 ms
COMMIT;
