# Each job is one cluster, and has a name that begins with picket.
groups:
  - name: picket
    rules:
      - alert: PicketNoLeader
        expr: (max by (job) (picket_is_leader) or 0 * max by (job) (up{job=~"picket.*"})) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no leader, and neither grants nor renews locks."
          description: "Run picket status, and bring back a majority of the nodes."

      - alert: PicketNoFailureTolerance
        expr: max by (job) (picket_failure_tolerance) == 0 and count by (job) (picket_member_reachable) > 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "One more failure will stop {{ $labels.job }}."
          description: "Bring back or replace the members that picket status shows as unreachable."

      - alert: PicketStateMismatch
        expr: increase(picket_state_mismatches_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The state of {{ $labels.instance }} differs from the leader's."
          description: "A node with a wrong state can grant a lock twice. Follow 'When states differ' in docs/operations.md now."

      - alert: PicketNodeDown
        expr: up{job=~"picket.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: "Check that it runs, and that Prometheus has a valid key and trusts its certificate."

      - alert: PicketMemberUnreachable
        expr: max by (job, member) (picket_member_reachable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} does not answer the leader of {{ $labels.job }}."
          description: "The leader's log says why."

      - alert: PicketNodeNotReady
        expr: picket_ready == 0 and on (job) max by (job) (picket_is_leader) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not caught up with the leader."
          description: "Its log says why. If it was removed, stop it."

      - alert: PicketFollowerLagging
        expr: max by (job, member) (picket_member_lag_entries) > 1000 and max by (job, member) (picket_member_reachable) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is {{ $value }} log entries behind."
          description: "Check its disk and its network."

      - alert: PicketFrequentElections
        expr: max by (job) (increase(picket_leader_changes_total[15m])) > 6
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader."
          description: "Look for starved CPUs, slow disks or a lossy network, or raise --election-timeout."

      - alert: PicketSlowDisk
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(picket_disk_write_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms to write its log."
          description: "Give the data folder a faster disk, or one of its own."

      - alert: PicketSlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(picket_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} takes over 250 ms to commit."
          description: "Check the disks, and the network between the nodes."

      - alert: PicketCallsFailing
        expr: sum by (job) (rate(picket_calls_total{outcome=~"unavailable|outcome_unknown|overloaded"}[5m])) / sum by (job) (rate(picket_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} fails or sheds over 1% of its calls."
          description: "See picket_calls_total by outcome. An overloaded reply names the limit that was reached."

      - alert: PicketLeasesExpiring
        expr: sum by (job) (rate(picket_holds_ended_total{reason="expired"}[10m])) / sum by (job) (rate(picket_holds_ended_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the holders in {{ $labels.job }} lose their locks by expiry."
          description: "picket events shows which. They crash, or their TTL is too short."

      # A standby waits for ever by design, so one long wait fires neither of these.
      - alert: PicketLongWaits
        expr: >-
          (sum by (job) (increase(picket_wait_seconds_count[10m])) - sum by (job) (increase(picket_wait_seconds_bucket{le="16.384"}[10m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Claims in {{ $labels.job }} keep waiting over 16 s for their locks."
          description: "picket top --by wait_time shows which locks and keys, and picket show who holds them."

      - alert: PicketQueuesGrowing
        expr: max by (job) (picket_longest_wait_seconds) > 300 and max by (job) (delta(picket_waiters[5m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A claim in {{ $labels.job }} has waited for over 5 minutes, and the queues keep growing."
          description: "A holder may be stuck. picket top shows the longest queues, and who holds their locks."

      - alert: PicketAuditLogIncomplete
        expr: increase(picket_audit_events_missed_total[10m]) > 0 or increase(picket_audit_write_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The audit log of {{ $labels.instance }} has a gap, or cannot be written."
          description: "The node's log says why. Another node's audit log may have the events."

      - alert: PicketNearClaimLimit
        expr: max by (job) ((picket_holders + picket_waiters) / picket_max_claims) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has used over 80% of --max-claims."
          description: "Find the source with picket locks, or raise the limit."

      - alert: PicketNearStateLimit
        expr: max by (job) (picket_state_bytes / picket_max_state_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has used over 80% of --max-state-bytes."
          description: "Find the source with picket locks, or give the nodes more memory."

      - alert: PicketCertificateExpiring
        expr: picket_tls_cert_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} ends within 14 days."
          description: "Replace the files. The node needs no restart."

      - alert: PicketUpgradeUnfinished
        expr: max by (job) (picket_format) < max by (job) (picket_max_format)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} still uses an older format than some of its nodes support."
          description: "Upgrade or remove the members that picket status shows with an older version, or as unreachable."

      - alert: PicketLogLinesDropped
        expr: increase(picket_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping log lines."
          description: "Check the program that reads the node's standard error. Locks are not affected."
