# The series that fire miss one poll (`stale`), which must not restart their `for`.
rule_files: [../poolscope.rules.yml]
evaluation_interval: 1m
tests:
  - name: the ceiling is less the reserved slots, where the server has them
    interval: 1m
    input_series:
      - {series: 'poolscope_db_connections{target="pg",site="fra",state="active"}', values: 41 41 stale 41x3}
      - {series: 'poolscope_db_connections{target="pg",site="fra",state="idle"}', values: 40 40 stale 40x3}
      - {series: 'poolscope_db_max_connections{target="pg",site="fra"}', values: 110 110 stale 110x3}
      - {series: 'poolscope_db_reserved_connections{target="pg",site="fra"}', values: 10 10 stale 10x3}
      - {series: 'poolscope_db_connections{target="my",state="unknown"}', values: 90x6}
      - {series: 'poolscope_db_max_connections{target="my"}', values: 100x6}
      # A grant at 3m turns 79 hidden connections into 79 idle ones: never 158.
      - {series: 'poolscope_db_connections{target="under",state="unknown"}', values: 90 90 90 stale}
      - {series: 'poolscope_db_connections{target="under",state="idle"}', values: _ _ _ 79x3}
      - {series: 'poolscope_db_max_connections{target="under"}', values: 100x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: PoolscopeDatabaseNearCeiling
        exp_alerts:
          - exp_labels: {severity: warning, target: pg, site: fra}
            exp_annotations:
              summary: pg has 81% of the connections that applications may open
              runbook: docs/runbook.md#poolscopedatabasenearceiling
              runbook_url: docs/runbook.md#poolscopedatabasenearceiling
          - exp_labels: {severity: warning, target: my}
            exp_annotations:
              summary: my has 90% of the connections that applications may open
              runbook: docs/runbook.md#poolscopedatabasenearceiling
              runbook_url: docs/runbook.md#poolscopedatabasenearceiling

  - name: poolers that may open more than the database accepts
    interval: 1m
    input_series:
      - {series: 'poolscope_db_pooler_capacity_connections{target="pg",site="fra"}', values: 98 98 stale 98x13}
      - {series: 'poolscope_db_max_connections{target="pg",site="fra"}', values: 100 100 stale 100x13}
      - {series: 'poolscope_db_reserved_connections{target="pg",site="fra"}', values: 3 3 stale 3x13}
      - {series: 'poolscope_db_pooler_capacity_connections{target="unlimited"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf}
      - {series: 'poolscope_db_max_connections{target="unlimited"}', values: 100x16}
      - {series: 'poolscope_db_pooler_capacity_connections{target="under"}', values: 97x16}
      - {series: 'poolscope_db_max_connections{target="under"}', values: 100x16}
      - {series: 'poolscope_db_reserved_connections{target="under"}', values: 3x16}
    alert_rule_test:
      - eval_time: 15m
        alertname: PoolscopePoolersExceedCeiling
        exp_alerts:
          - exp_labels: {severity: warning, target: pg, site: fra}
            exp_annotations:
              summary: The poolers of pg may open 98 connections, more than it accepts
              runbook: docs/runbook.md#poolscopepoolersexceedceiling
              runbook_url: docs/runbook.md#poolscopepoolersexceedceiling
          - exp_labels: {severity: warning, target: unlimited}
            exp_annotations:
              summary: The poolers of unlimited may open +Inf connections, more than it accepts
              runbook: docs/runbook.md#poolscopepoolersexceedceiling
              runbook_url: docs/runbook.md#poolscopepoolersexceedceiling

  - name: long idle transactions and statements
    interval: 1m
    input_series:
      - {series: 'poolscope_db_longest_idle_in_transaction_seconds{target="pg"}', values: 301 stale 0}
      - {series: 'poolscope_db_longest_idle_in_transaction_seconds{target="under"}', values: 299 299 0}
      - {series: 'poolscope_db_longest_active_query_seconds{target="pg"}', values: 601 stale 0}
      - {series: 'poolscope_db_longest_active_query_seconds{target="under"}', values: 599 599 0}
    alert_rule_test:
      - eval_time: 1m
        alertname: PoolscopeLongIdleTransaction
        exp_alerts:
          - exp_labels: {severity: warning, target: pg}
            exp_annotations:
              summary: A transaction on pg has been idle for 5m 1s
              runbook: docs/runbook.md#poolscopelongidletransaction
              runbook_url: docs/runbook.md#poolscopelongidletransaction
      - eval_time: 1m
        alertname: PoolscopeLongQuery
        exp_alerts:
          - exp_labels: {severity: warning, target: pg}
            exp_annotations:
              summary: A statement on pg has run for 10m 1s
              runbook: docs/runbook.md#poolscopelongquery
              runbook_url: docs/runbook.md#poolscopelongquery
      - {eval_time: 2m, alertname: PoolscopeLongIdleTransaction}
      - {eval_time: 2m, alertname: PoolscopeLongQuery}

  - name: lock waits
    interval: 1m
    input_series:
      - {series: 'poolscope_db_blocked_connections{target="pg"}', values: 1 1 stale 1x3}
      - {series: 'poolscope_db_blocked_connections{target="under"}', values: 9x4 0}
    alert_rule_test:
      - eval_time: 5m
        alertname: PoolscopeLockWaits
        exp_alerts:
          - exp_labels: {severity: warning, target: pg}
            exp_annotations:
              summary: 'Connections waiting for a lock on pg: 1'
              incident_url: /incidents?connection=pg&at=0
              runbook: docs/runbook.md#poolscopelockwaits
              runbook_url: docs/runbook.md#poolscopelockwaits
