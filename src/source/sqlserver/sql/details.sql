-- Apart from sessions.sql because these views refuse some logins that may read those.
-- MARS adds a child connection for each logical session. A session's oldest transaction counts.
SELECT c.session_id,
       CAST(c.client_net_address AS nvarchar(48)) AS client_net_address,
       c.client_tcp_port,
       t.transaction_id,
       DATEDIFF_BIG(millisecond, '19700101', t.began) AS transaction_began,
       DATEDIFF_BIG(millisecond, t.began, GETDATE()) AS transaction_milliseconds
FROM sys.dm_exec_connections AS c
LEFT JOIN (SELECT st.session_id, st.transaction_id, tx.transaction_begin_time AS began,
                  ROW_NUMBER() OVER (PARTITION BY st.session_id ORDER BY tx.transaction_begin_time) AS place
           FROM sys.dm_tran_session_transactions AS st
           JOIN sys.dm_tran_active_transactions AS tx ON tx.transaction_id = st.transaction_id) AS t
    ON t.session_id = c.session_id AND t.place = 1
WHERE c.parent_connection_id IS NULL;
