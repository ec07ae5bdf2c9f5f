# SPDX-License-Identifier: LGPL-3.0-only
# For `promtool test rules`: each alert is quiet at first, and then fires.
rule_files: [../../docs/examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_trouble', values: 0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: KillbotAbsent}
      - eval_time: 40m
        alertname: KillbotAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The plugin is not loaded, or its metrics are not collected."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_status_timestamp_seconds', values: 0+60x20 1200x20}
    alert_rule_test:
      - {eval_time: 25m, alertname: KillbotMetricsStale}
      - eval_time: 35m
        alertname: KillbotMetricsStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The metrics file is old, so the other alerts cannot fire; look at the job that writes it."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_trouble', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: KillbotTrouble}
      - eval_time: 10m
        alertname: KillbotTrouble
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A fault has stopped preemption; flux killbot status names it."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_paused', values: 1x300}
    alert_rule_test:
      - {eval_time: 3h, alertname: KillbotPaused}
      - eval_time: 5h
        alertname: KillbotPaused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Preemption is still paused."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_kills_total', values: 0+10x120}
      - {series: 'flux_killbot_futile_kills_total', values: 0x50 5x10 100x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: KillbotFutileKills}
      - eval_time: 2h
        alertname: KillbotFutileKills
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Jobs are ended in vain; flux killbot report shows for whom."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_timeouts_total', values: 0x20 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: KillbotPlansTimeOut}
      - eval_time: 30m
        alertname: KillbotPlansTimeOut
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Freed nodes did not come back; look for a stuck epilog or housekeeping."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_owed_requeues', values: 3x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: KillbotRequeuesOwed}
      - eval_time: 70m
        alertname: KillbotRequeuesOwed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Preempted jobs have not come back; flux killbot status says what they wait for."}
  - interval: 1m
    input_series:
      - {series: 'flux_killbot_capped_jobs{queue="batch",cap="max-kills"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: KillbotCapReached}
      - eval_time: 40m
        alertname: KillbotCapReached
        exp_alerts:
          - exp_labels: {severity: info, queue: batch, cap: max-kills}
            exp_annotations: {summary: "max-kills keeps jobs waiting in queue batch."}
