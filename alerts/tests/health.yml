rule_files: [../poolscope.rules.yml]
evaluation_interval: 15s
tests:
  - name: a target down for a minute, with the reason
    interval: 15s
    input_series:
      - {series: 'poolscope_up{job="j",instance="i",target="a",kind="postgres"}', values: 0x4}
      - {series: 'poolscope_poll_errors_total{job="j",instance="i",target="a",reason="auth"}', values: 1+1x4}
      - {series: 'poolscope_poll_errors_total{job="j",instance="i",target="a",reason="timeout"}', values: 70x4}
      - {series: 'poolscope_up{job="j",instance="i",target="under",kind="postgres"}', values: 0x3 1}
    alert_rule_test:
      - eval_time: 1m
        alertname: PoolscopeTargetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: i, target: a, kind: postgres}
            exp_annotations:
              summary: a (postgres) can't be read
              reason: auth
              runbook: docs/runbook.md#poolscopetargetdown
              runbook_url: docs/runbook.md#poolscopetargetdown

  - name: an overdue poll is stale; an hourly target, or one that backs off, is not
    interval: 15s
    input_series:
      - {series: 'poolscope_next_poll_timestamp_seconds{target="stuck"}', values: 1000x80}
      - {series: 'poolscope_next_poll_timestamp_seconds{target="under"}', values: -119+15x80}
      - {series: 'poolscope_next_poll_timestamp_seconds{target="hourly"}', values: 3600x80}
      - {series: 'poolscope_last_success_timestamp_seconds{target="hourly"}', values: 0x80}
      - {series: 'poolscope_next_poll_timestamp_seconds{target="backing_off"}', values: 30+15x80}
      - {series: 'poolscope_last_success_timestamp_seconds{target="backing_off"}', values: 0x80}
    alert_rule_test:
      - eval_time: 20m
        alertname: PoolscopeTargetStale
        exp_alerts:
          - exp_labels: {severity: warning, target: stuck}
            exp_annotations:
              summary: The poll of stuck is 3m 20s overdue
              runbook: docs/runbook.md#poolscopetargetstale
              runbook_url: docs/runbook.md#poolscopetargetstale

  - name: a degraded section and a refused config
    interval: 1m
    input_series:
      - {series: 'poolscope_degraded{target="a",section="login"}', values: 1 1 stale 1x3}
      - {series: 'poolscope_degraded{target="under",section="stats"}', values: 1x4 0}
      - {series: 'poolscope_config_last_reload_successful{instance="i"}', values: 0x5}
      - {series: 'poolscope_config_last_reload_successful{instance="under"}', values: 0x4 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: PoolscopeTargetDegraded
        exp_alerts:
          - exp_labels: {severity: warning, target: a, section: login}
            exp_annotations:
              summary: Section login of a can't be read
              runbook: docs/runbook.md#poolscopetargetdegraded
              runbook_url: docs/runbook.md#poolscopetargetdegraded
      - eval_time: 5m
        alertname: PoolscopeReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: i}
            exp_annotations:
              summary: poolscope at i refused its new config and runs on the old one
              runbook: docs/runbook.md#poolscopereloadfailed
              runbook_url: docs/runbook.md#poolscopereloadfailed

  - name: a store that can't be written and a log that isn't read; old errors are quiet
    interval: 1m
    input_series:
      - {series: 'poolscope_target_page_info{job="j",instance="a",target="a",external_url="http://ps:9127"}', values: 1x20}
      - {series: 'poolscope_storage_errors_total{job="j",instance="i"}', values: 0 0 1x18}
      - {series: 'poolscope_storage_errors_total{job="j",instance="under"}', values: 7x20}
      - {series: 'poolscope_log_lines_dropped_total{job="j",instance="i"}', values: 0 0 1x18}
      - {series: 'poolscope_log_lines_dropped_total{job="j",instance="under"}', values: 7x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: PoolscopeStorageFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: i}
            exp_annotations:
              summary: poolscope at i can't write its history, so a restart would lose the newest incidents
              runbook: http://ps:9127/runbook#poolscopestoragefailing
              runbook_url: http://ps:9127/runbook#poolscopestoragefailing
      - eval_time: 2m
        alertname: PoolscopeLogLinesDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: i}
            exp_annotations:
              summary: poolscope at i drops log lines, because they are not read fast enough
              runbook: http://ps:9127/runbook#poolscopeloglinesdropped
              runbook_url: http://ps:9127/runbook#poolscopeloglinesdropped
      - {eval_time: 8m, alertname: PoolscopeStorageFailing}
      - {eval_time: 13m, alertname: PoolscopeLogLinesDropped}

  - name: a dead daemon is one alert, not one for each of its /sd entries, nor for other jobs
    interval: 1m
    input_series:
      - {series: 'poolscope_build_info{job="j",instance="daemon",version="1"}', values: 1 stale}
      - {series: 'up{job="j",instance="daemon"}', values: 1 0x3}
      - {series: 'up{job="j",instance="a"}', values: 1 0x3}
      - {series: 'up{job="node",instance="n"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 2m45s, alertname: PoolscopeNotScraped}
      - eval_time: 3m
        alertname: PoolscopeNotScraped
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: daemon}
            exp_annotations:
              summary: Prometheus gets nothing from poolscope at daemon, so its other alerts are blind
              runbook: docs/runbook.md#poolscopenotscraped
              runbook_url: docs/runbook.md#poolscopenotscraped

  - name: a daemon that has left service discovery
    interval: 1m
    input_series:
      - {series: 'poolscope_build_info{job="j",instance="daemon",version="1"}', values: 1x3 stale}
      - {series: 'up{job="j",instance="daemon"}', values: 1x3 stale}
    alert_rule_test:
      - {eval_time: 3m, alertname: PoolscopeNotScraped}
      - eval_time: 6m
        alertname: PoolscopeNotScraped
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus gets nothing from poolscope, so its other alerts are blind
              runbook: docs/runbook.md#poolscopenotscraped
              runbook_url: docs/runbook.md#poolscopenotscraped
