# Prometheus rules. They expect each service under the job label `gryvia-<service>`.
# Every rule aggregates `instance` away, so that standbys raise nothing and count nothing twice.
groups:
  - name: gryvia-services
    rules:
      # The checkpoint-guard is optional, so it is missed only when a job waits for it.
      - alert: GryviaServiceHasNoLeader
        expr: |
          max by (job) (gryvia_leader) == 0
          or absent(gryvia_leader{job="gryvia-ai-operator"})
          or absent(gryvia_leader{job="gryvia-quota-operator"})
          or absent(gryvia_leader{job="gryvia-priority-controller"})
          or absent(gryvia_leader{job="gryvia-cost-meter"})
          or absent(gryvia_leader{job="gryvia-checkpoint-guard"})
            and on () gryvia_jobs_waiting{reason="AwaitingGuard"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} has no leader, or cannot be scraped."
          runbook: docs/operators/runbook.md#why-does-a-service-have-no-leader

      - alert: GryviaBusDown
        expr: max by (job) (gryvia_bus_up and gryvia_leader == 1) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot use NATS or the event stream."
          runbook: docs/operators/runbook.md#why-is-the-bus-down

      - alert: GryviaApiErrors
        expr: sum by (job, cause) (rate(gryvia_api_errors_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Requests of {{ $labels.job }} to Kubernetes keep going wrong: {{ $labels.cause }}."
          runbook: docs/operators/runbook.md#why-does-a-service-keep-failing

      - alert: GryviaWorkFailing
        expr: sum by (job, queue) (rate(gryvia_work_failures_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Work in the queue {{ $labels.queue }} of {{ $labels.job }} keeps failing."
          runbook: docs/operators/runbook.md#why-does-a-service-keep-failing

  - name: gryvia-events
    rules:
      - alert: GryviaEventsUnpublished
        expr: sum by (job) (gryvia_events_unpublished) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has events that it cannot publish."
          runbook: docs/operators/runbook.md#why-are-events-not-published

      # A consumer that keeps up is often at 0, so these need no threshold that suits the load.
      - alert: GryviaServiceBehind
        expr: max by (consumer) (gryvia_consumer_lag_events{kind="service"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.consumer }} has not caught up with the events for 15 minutes."
          runbook: docs/operators/runbook.md#why-is-a-consumer-behind

      - alert: GryviaSubscriberBehind
        expr: max by (consumer) (gryvia_consumer_lag_events{kind="subscriber"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The subscriber {{ $labels.consumer }} has not caught up for an hour."
          runbook: docs/operators/runbook.md#why-is-a-consumer-behind

  - name: gryvia-jobs
    rules:
      - alert: GryviaJobWaitsLong
        expr: max by (team) (gryvia_oldest_wait_seconds) > 24 * 3600
        labels:
          severity: info
        annotations:
          summary: "A job of {{ $labels.team }} has waited for more than a day."
          runbook: docs/operators/runbook.md#why-do-jobs-wait

      - alert: GryviaPreemptionsFrequent
        expr: sum by (team) (increase(gryvia_preemptions_total[1h])) > 20
        labels:
          severity: info
        annotations:
          summary: "Jobs of {{ $labels.team }} were preempted more than 20 times in an hour."
          runbook: docs/operators/runbook.md#why-are-jobs-stopped-again-and-again

      - alert: GryviaAttemptsLost
        expr: |
          sum by (outcome) (
            increase(gryvia_attempts_ended_total{outcome=~"Disrupted|Lost|Stalled|Withdrawn|StartFailed|Refused"}[1h])
          ) > 10
        labels:
          severity: warning
        annotations:
          summary: "More than 10 attempts ended as {{ $labels.outcome }} in an hour."
          runbook: docs/operators/runbook.md#why-are-jobs-stopped-again-and-again

      - alert: GryviaGpusUnavailable
        expr: |
          sum by (gpu_type) (gryvia_gpus{state="unavailable"}) / sum by (gpu_type) (gryvia_gpus) > 0.25
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Over a quarter of the {{ $labels.gpu_type }} GPUs are idle on closed nodes."
          runbook: docs/operators/runbook.md#why-are-gpus-unavailable

      - alert: GryviaUsageUnpriced
        expr: sum(increase(gryvia_metered_gpu_seconds_total{priced="false"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: GPU time was recorded without a price.
          runbook: docs/operators/runbook.md#why-is-usage-unpriced
