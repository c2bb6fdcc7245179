-- Tasks, not requests: a parallel query's request doesn't show the lock that a worker waits for.
-- Latch waits and a query's waits on its own workers name a blocker too, and are no lock waits.
-- A task has a row for each blocker, so this is read only while few wait.
SELECT DISTINCT TOP (10000) w.session_id, w.blocking_session_id, w.wait_type
FROM sys.dm_os_waiting_tasks AS w
JOIN sys.dm_exec_sessions AS s ON s.session_id = w.session_id
WHERE s.is_user_process = 1
  AND w.wait_type LIKE N'LCK[_]%'
  AND w.blocking_session_id <> w.session_id;
