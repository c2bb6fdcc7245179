-- sessions.sql, folded on the server so that a poll's reply doesn't grow with the connections.
SELECT c.database_name, c.login_name, c.status, c.running, c.in_transaction,
       COUNT(*) AS session_count,
       SUM(c.blocked) AS blocked_count,
       MAX(c.milliseconds) AS milliseconds
FROM (
    SELECT DB_NAME(s.database_id) AS database_name,
           s.original_login_name AS login_name,
           s.status,
           CASE WHEN r.session_id IS NOT NULL OR LOWER(s.status) = N'running' THEN 1 ELSE 0 END AS running,
           CASE WHEN s.open_transaction_count > 0 THEN 1 ELSE 0 END AS in_transaction,
           COALESCE(r.blocked, 0) AS blocked,
           CASE WHEN r.endless = 1 OR s.program_name = N'TdService' THEN NULL ELSE
               DATEDIFF_BIG(millisecond,
                            NULLIF(COALESCE(r.start_time,
                                            CASE WHEN LOWER(s.status) = N'running' THEN s.last_request_start_time
                                                 ELSE s.last_request_end_time END), '19000101'),
                            GETDATE()) END AS milliseconds
    FROM sys.dm_exec_sessions AS s
    LEFT JOIN (SELECT session_id, MIN(start_time) AS start_time,
                      MAX(CASE WHEN wait_type LIKE N'LCK[_]%' THEN 1 ELSE 0 END) AS blocked,
                      MIN(CASE WHEN last_wait_type IN (N'SP_SERVER_DIAGNOSTICS_SLEEP', N'XE_LIVE_TARGET_TVF',
                                                       N'BROKER_RECEIVE_WAITFOR')
                                 OR last_wait_type LIKE N'PREEMPTIVE[_]XE%' THEN 1 ELSE 0 END) AS endless
               FROM sys.dm_exec_requests GROUP BY session_id) AS r
        ON r.session_id = s.session_id
    WHERE s.is_user_process = 1
      AND s.session_id <> @@SPID
      AND NOT EXISTS (SELECT 1 FROM sys.dm_exec_sessions AS own
                      WHERE own.session_id = @@SPID AND own.host_name = s.host_name
                        AND own.host_process_id = s.host_process_id AND own.program_name = s.program_name)
) AS c
GROUP BY c.database_name, c.login_name, c.status, c.running, c.in_transaction;
