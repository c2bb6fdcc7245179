rule_files: [../poolscope.rules.yml]
evaluation_interval: 15s
tests:
  # The wait is over at 2m30s, and its peak keeps the alert firing for another minute.
  - name: an alert keeps its link and its cause after the incident, and takes no cause from an earlier one
    interval: 15s
    input_series:
      - {series: 'poolscope_target_page_info{job="j",instance="i",target="eu/10.0.0.1",external_url="https://ops.example/ps"}', values: 1x20}
      - {series: 'poolscope_target_page_info{job="j",instance="other",target="eu/10.0.0.1",external_url="https://other.example"}', values: 1x20}
      - {series: 'poolscope_pool_clients{job="j",instance="i",target="eu/10.0.0.1",database="a&b",user="app",state="waiting"}', values: 0x20}
      - {series: 'poolscope_pool_wait_peak_seconds{job="j",instance="i",target="eu/10.0.0.1",database="a&b",user="app"}', values: 0x7 20x5 0x6}
      - {series: 'poolscope_pool_wait_cause{job="j",instance="i",target="eu/10.0.0.1",database="a&b",user="app",cause="paused"}', values: 1 stale}
      - {series: 'poolscope_pool_wait_cause{job="j",instance="i",target="eu/10.0.0.1",database="a&b",user="app",cause="lock_wait"}', values: _x7 1 1 stale}
      - {series: 'poolscope_pool_wait_cause{job="j",instance="i",target="eu/10.0.0.1",database="a&b",user="app",cause="unknown"}', values: _x9 1 stale}
    alert_rule_test:
      - eval_time: 2m
        alertname: PoolscopeLongWait
        exp_alerts: &long-wait
          - exp_labels: {severity: critical, job: j, instance: i, target: eu/10.0.0.1, database: a&b, user: app}
            exp_annotations:
              summary: A client has waited 20s for pool a&b/app on eu/10.0.0.1
              cause: lock_wait
              incident_url: https://ops.example/ps/incidents?connection=eu%2F10.0.0.1&database=a%26b&user=app&at=105
              runbook: https://ops.example/ps/runbook#poolscopelongwait
              runbook_url: https://ops.example/ps/runbook#poolscopelongwait
      - {eval_time: 2m15s, alertname: PoolscopeLongWait, exp_alerts: *long-wait}
      - {eval_time: 3m15s, alertname: PoolscopeLongWait, exp_alerts: *long-wait}
      - {eval_time: 3m30s, alertname: PoolscopeLongWait}

  - name: an alert that is held through an outage keeps its cause
    interval: 15s
    input_series:
      - {series: 'poolscope_up{target="a",kind="pgbouncer"}', values: 1 1 0x40}
      - {series: 'poolscope_pool_clients{target="a",database="shop",user="app",state="waiting"}', values: 5 5 stale}
      - {series: 'poolscope_pool_wait_cause{target="a",database="shop",user="app",cause="lock_wait"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 9m
        alertname: PoolscopeClientsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, target: a, database: shop, user: app}
            exp_annotations:
              summary: 'Clients waiting for pool shop/app on a: 5'
              cause: lock_wait
              incident_url: /incidents?connection=a&database=shop&user=app&at=0
              runbook: docs/runbook.md#poolscopeclientswaiting
              runbook_url: docs/runbook.md#poolscopeclientswaiting
