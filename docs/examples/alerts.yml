# Prometheus's alert rules for `flux killbot status --prometheus`.
groups:
  - name: flux-killbot
    rules:
      - alert: KillbotAbsent
        expr: absent(flux_killbot_trouble)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The plugin is not loaded, or its metrics are not collected."
      - alert: KillbotMetricsStale
        expr: time() - flux_killbot_status_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: "The metrics file is old, so the other alerts cannot fire; look at the job that writes it."
      - alert: KillbotTrouble
        expr: flux_killbot_trouble == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A fault has stopped preemption; flux killbot status names it."
      - alert: KillbotPaused
        expr: flux_killbot_paused == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Preemption is still paused."
      - alert: KillbotFutileKills
        expr: increase(flux_killbot_futile_kills_total[6h]) > 2 + 0.02 * increase(flux_killbot_kills_total[6h])
        labels: {severity: warning}
        annotations:
          summary: "Jobs are ended in vain; flux killbot report shows for whom."
      - alert: KillbotPlansTimeOut
        expr: increase(flux_killbot_timeouts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Freed nodes did not come back; look for a stuck epilog or housekeeping."
      - alert: KillbotRequeuesOwed
        expr: flux_killbot_owed_requeues > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Preempted jobs have not come back; flux killbot status says what they wait for."
      - alert: KillbotCapReached
        expr: flux_killbot_capped_jobs > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cap }} keeps jobs waiting in queue {{ $labels.queue }}."
