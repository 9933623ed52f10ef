# Example Prometheus alert rules. They expect each replica's admin listener to be a target of the
# job `ostiary`. The thresholds are starting points.
groups:
  - name: ostiary
    rules:
      - alert: OstiaryReplicaDown
        expr: up{job="ostiary"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} does not answer scrapes.'

      - alert: OstiaryDatabaseDown
        expr: ostiary_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot write to PostgreSQL, so it refuses every call.'

      - alert: OstiaryPolicyStale
        expr: ostiary_policy_age_seconds > 10 and ostiary_database_up == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot read overrides and suspensions. Its log says why.'

      - alert: OstiaryInternalErrors
        expr: sum by (job) (rate(ostiary_errors_total{kind="internal"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Callers get internal errors. Look at the log, the database and the issuer.

      - alert: OstiarySkillUnreachable
        # A circuit closes at the first call that connects, so this lasts until there is one.
        expr: max by (job, skill) (ostiary_skill_circuit_open) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The gateway cannot connect to {{ $labels.skill }}.

      - alert: OstiarySkillFailing
        expr: >-
          sum by (job, skill) (rate(ostiary_calls_total{outcome=~"failed|unavailable"}[5m]))
          / sum by (job, skill) (rate(ostiary_calls_total{outcome!~"rate_limited|plan_required"}[5m]))
          > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls to {{ $labels.skill }} fail.'

      - alert: OstiarySkillRejecting
        expr: >-
          sum by (job, skill) (increase(ostiary_calls_total{outcome=~"rejected|cut_short"}[15m]))
          / (sum by (job, skill) (increase(ostiary_calls_total{outcome!~"rate_limited|plan_required"}[15m])) >= 10)
          >= 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls to {{ $labels.skill }} are rejected or cut short.'

      - alert: OstiarySkillNearlyFull
        expr: avg_over_time(ostiary_skill_in_flight[5m]) / ostiary_skill_max_in_flight > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.skill }} is near its maxInFlight on {{ $labels.instance }}.'

      - alert: OstiaryGatewaySlow
        expr: >-
          histogram_quantile(0.99, sum by (job, le) (rate(ostiary_gateway_seconds_bucket[5m])))
          > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gateway adds over 250 ms to some calls. Look at its CPU and at commit times.

      - alert: OstiaryReloadRefused
        expr: ostiary_config_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} refused its files, and would not start again with them.'

      - alert: OstiaryReplicasDiffer
        # The wait must be longer than a rollout takes.
        expr: max by (job) (ostiary_config_versions) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The replicas serve different configurations. "ostiary reload" says which.

      - alert: OstiaryWebhookBehind
        expr: max by (job, webhook) (ostiary_webhook_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.webhook }} has not accepted its events. "ostiary webhooks" says why.'

      - alert: OstiaryWebhookPaused
        expr: max by (job, webhook) (ostiary_webhook_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.webhook }} answered 410. Its rows are kept until it accepts a test.'

      - alert: OstiaryWebhookDropped
        expr: max by (job, webhook) (delta(ostiary_webhook_dropped[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.webhook }} has lost events. "ostiary webhooks" says which.'

      - alert: OstiaryPurgeBehind
        # The margin must be above retention.purgeEvery.
        expr: max by (job) (ostiary_oldest_task_seconds - ostiary_task_retention_seconds) > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Expired content has stayed in the database for {{ $value | humanizeDuration }}.

      - alert: OstiarySealingBehind
        # One replica that keeps up seals for all of them.
        expr: min by (job) (ostiary_seal_lag_seconds) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Records have gone unsealed for {{ $value | humanizeDuration }}. The log says why.
