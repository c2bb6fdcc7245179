-- Read only with `statements`. The running statement, or else the last batch, of 64 sessions: blockers
-- first, and then the oldest. Offsets count bytes, and an end of -1 or 0 is the batch's end.
SELECT chosen.session_id,
       CAST(SUBSTRING(batch.text, chosen.first_byte / 2 + 1,
                      CASE WHEN chosen.last_byte - chosen.first_byte BETWEEN 1 AND 7998
                           THEN (chosen.last_byte - chosen.first_byte) / 2 + 1 ELSE 4000 END)
            AS nvarchar(4000)) AS statement_text
FROM (SELECT TOP (64) s.session_id,
             COALESCE(r.sql_handle, c.most_recent_sql_handle) AS handle,
             CASE WHEN r.statement_start_offset > 0 THEN r.statement_start_offset ELSE 0 END AS first_byte,
             r.statement_end_offset AS last_byte
      FROM sys.dm_exec_sessions AS s
      JOIN sys.dm_exec_connections AS c ON c.session_id = s.session_id AND c.parent_connection_id IS NULL
      LEFT JOIN sys.dm_exec_requests AS r ON r.session_id = s.session_id
      LEFT JOIN (SELECT DISTINCT blocking_session_id FROM sys.dm_exec_requests) AS b
          ON b.blocking_session_id = s.session_id
      WHERE s.is_user_process = 1
        AND s.session_id <> @@SPID
        AND (r.session_id IS NOT NULL OR s.open_transaction_count > 0 OR b.blocking_session_id IS NOT NULL)
      ORDER BY CASE WHEN b.blocking_session_id IS NULL THEN 1 ELSE 0 END,
               CASE WHEN r.blocking_session_id <> 0 THEN 1 ELSE 0 END,
               s.last_request_start_time) AS chosen
CROSS APPLY sys.dm_exec_sql_text(chosen.handle) AS batch;
