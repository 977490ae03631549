# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a busy cluster that is well, and a node by itself
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="n1"}', values: 1x30}
      - {series: 'up{job="picket",instance="n2"}', values: 1x30}
      - {series: 'picket_is_leader{job="picket",instance="n1"}', values: 1x30}
      - {series: 'picket_failure_tolerance{job="picket",instance="n1"}', values: 1x30}
      - {series: 'picket_member_reachable{job="picket",instance="n1",member="n2"}', values: 1x30}
      - {series: 'picket_member_reachable{job="picket",instance="n1",member="n3"}', values: 1x30}
      - {series: 'picket_member_lag_entries{job="picket",instance="n1",member="n2"}', values: 0x30}
      - {series: 'picket_member_lag_entries{job="picket",instance="n1",member="n3"}', values: 2x30}
      - {series: 'picket_ready{job="picket",instance="n3"}', values: 1x30}
      - {series: 'picket_leader_changes_total{job="picket",instance="n1"}', values: 1x20 4x10}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="0.064"}', values: 0+100x30}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="0.512"}', values: 0+100x30}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="+Inf"}', values: 0+100x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="0.064"}', values: 0+100x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="0.512"}', values: 0+100x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="+Inf"}', values: 0+100x30}
      - {series: 'picket_calls_total{job="picket",instance="n1",outcome="busy"}', values: 0+100x30}
      - {series: 'picket_calls_total{job="picket",instance="n1",outcome="overloaded"}', values: 0x30}
      - {series: 'picket_holds_ended_total{job="picket",instance="n1",reason="released"}', values: 0+100x30}
      - {series: 'picket_holds_ended_total{job="picket",instance="n1",reason="expired"}', values: 0+1x30}
      - {series: 'picket_holders{job="picket",instance="n1"}', values: 50x30}
      - {series: 'picket_waiters{job="picket",instance="n1"}', values: 0x30}
      - {series: 'picket_max_claims{job="picket",instance="n1"}', values: 100x30}
      - {series: 'picket_state_bytes{job="picket",instance="n1"}', values: 50x30}
      - {series: 'picket_max_state_bytes{job="picket",instance="n1"}', values: 100x30}
      - {series: 'picket_tls_cert_expiry_timestamp_seconds{job="picket",instance="n1"}', values: 9000000x30}
      - {series: 'picket_calls_total{job="picket",instance="n1",outcome="canceled"}', values: 0+20x30}
      - {series: 'picket_state_mismatches_total{job="picket",instance="n1"}', values: 0x30}
      - {series: 'picket_log_lines_dropped_total{job="picket",instance="n1"}', values: 7x30}
      - {series: 'picket_format{job="picket",instance="n1"}', values: 1x30}
      - {series: 'picket_max_format{job="picket",instance="n1"}', values: 2x30}
      - {series: 'picket_is_leader{job="picket-solo",instance="n1"}', values: 1x30}
      - {series: 'picket_failure_tolerance{job="picket-solo",instance="n1"}', values: 0x30}
      - {series: 'picket_member_reachable{job="picket-solo",instance="n1",member="n1"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, job, member) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []

  - name: everything wrong that can be with a leader
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="n1"}', values: 1x30}
      - {series: 'up{job="picket",instance="n2"}', values: 0x30}
      - {series: 'picket_is_leader{job="picket",instance="n1"}', values: 1x30}
      - {series: 'picket_failure_tolerance{job="picket",instance="n1"}', values: 0x30}
      - {series: 'picket_member_reachable{job="picket",instance="n1",member="n2"}', values: 0x30}
      - {series: 'picket_member_reachable{job="picket",instance="n1",member="n3"}', values: 1x30}
      - {series: 'picket_member_lag_entries{job="picket",instance="n1",member="n2"}', values: 5000x30}
      - {series: 'picket_member_lag_entries{job="picket",instance="n1",member="n3"}', values: 5000x30}
      - {series: 'picket_ready{job="picket",instance="n3"}', values: 0x30}
      - {series: 'picket_leader_changes_total{job="picket",instance="n1"}', values: 0+1x30}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="0.064"}', values: 0+90x30}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="0.512"}', values: 0+90x30}
      - {series: 'picket_disk_write_seconds_bucket{job="picket",instance="n1",le="+Inf"}', values: 0+100x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="0.064"}', values: 0+90x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="0.512"}', values: 0+90x30}
      - {series: 'picket_commit_seconds_bucket{job="picket",instance="n1",le="+Inf"}', values: 0+100x30}
      - {series: 'picket_calls_total{job="picket",instance="n1",outcome="busy"}', values: 0+100x30}
      - {series: 'picket_calls_total{job="picket",instance="n1",outcome="overloaded"}', values: 0+5x30}
      - {series: 'picket_holds_ended_total{job="picket",instance="n1",reason="released"}', values: 0+100x30}
      - {series: 'picket_holds_ended_total{job="picket",instance="n1",reason="expired"}', values: 0+50x30}
      - {series: 'picket_holders{job="picket",instance="n1"}', values: 50x30}
      - {series: 'picket_waiters{job="picket",instance="n1"}', values: 40x30}
      - {series: 'picket_max_claims{job="picket",instance="n1"}', values: 100x30}
      - {series: 'picket_state_bytes{job="picket",instance="n1"}', values: 90x30}
      - {series: 'picket_max_state_bytes{job="picket",instance="n1"}', values: 100x30}
      - {series: 'picket_tls_cert_expiry_timestamp_seconds{job="picket",instance="n1"}', values: 90000x30}
      - {series: 'picket_state_mismatches_total{job="picket",instance="n1"}', values: 0x20 3x10}
      - {series: 'picket_log_lines_dropped_total{job="picket",instance="n1"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (alertname, job, member) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="PicketNoFailureTolerance",job="picket"}', value: 1}
          - {labels: '{alertname="PicketNodeDown",job="picket"}', value: 1}
          - {labels: '{alertname="PicketMemberUnreachable",job="picket",member="n2"}', value: 1}
          - {labels: '{alertname="PicketNodeNotReady",job="picket"}', value: 1}
          - {labels: '{alertname="PicketFollowerLagging",job="picket",member="n3"}', value: 1}
          - {labels: '{alertname="PicketFrequentElections",job="picket"}', value: 1}
          - {labels: '{alertname="PicketSlowDisk",job="picket"}', value: 1}
          - {labels: '{alertname="PicketSlowCommits",job="picket"}', value: 1}
          - {labels: '{alertname="PicketCallsFailing",job="picket"}', value: 1}
          - {labels: '{alertname="PicketLeasesExpiring",job="picket"}', value: 1}
          - {labels: '{alertname="PicketNearClaimLimit",job="picket"}', value: 1}
          - {labels: '{alertname="PicketNearStateLimit",job="picket"}', value: 1}
          - {labels: '{alertname="PicketCertificateExpiring",job="picket"}', value: 1}
          - {labels: '{alertname="PicketStateMismatch",job="picket"}', value: 1}
          - {labels: '{alertname="PicketLogLinesDropped",job="picket"}', value: 1}

  - name: an upgrade that stopped halfway, and one that finished
    interval: 5m
    input_series:
      - {series: 'picket_format{job="picket",instance="n1"}', values: 1x300}
      - {series: 'picket_max_format{job="picket",instance="n1"}', values: 2x300}
      - {series: 'picket_format{job="picket-done",instance="n1"}', values: 1x10 2x290}
      - {series: 'picket_max_format{job="picket-done",instance="n1"}', values: 2x300}
    promql_expr_test:
      - expr: count by (alertname, job, member) (ALERTS{alertstate="firing"})
        eval_time: 24h30m
        exp_samples:
          - {labels: '{alertname="PicketUpgradeUnfinished",job="picket"}', value: 1}

  - name: no quorum, and no node at all
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="n1"}', values: 1x30}
      - {series: 'picket_is_leader{job="picket",instance="n1"}', values: 0x30}
      - {series: 'picket_ready{job="picket",instance="n1"}', values: 0x30}
      - {series: 'up{job="picket-gone",instance="n1"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, job, member) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="PicketNoLeader",job="picket"}', value: 1}
          - {labels: '{alertname="PicketNoLeader",job="picket-gone"}', value: 1}
          - {labels: '{alertname="PicketNodeDown",job="picket-gone"}', value: 1}

  - name: long waits, a stuck holder, and an audit log that fails
    interval: 1m
    input_series:
      - {series: 'picket_wait_seconds_count{job="picket-slow",instance="n1"}', values: 0+100x30}
      - {series: 'picket_wait_seconds_bucket{job="picket-slow",instance="n1",le="16.384"}', values: 0+95x30}
      - {series: 'picket_longest_wait_seconds{job="picket-stuck",instance="n1"}', values: 0+60x30}
      - {series: 'picket_waiters{job="picket-stuck",instance="n1"}', values: 0+2x30}
      - {series: 'picket_audit_write_errors_total{job="picket-full",instance="n1"}', values: 0x20 1+600x9}
      - {series: 'picket_audit_events_missed_total{job="picket-gap",instance="n1"}', values: 0x20 5000x9}
      # Standbys that wait for ever, twenty more that start together, and three failovers.
      - {series: 'picket_longest_wait_seconds{job="picket-standby",instance="n1"}', values: 86400+60x30}
      - {series: 'picket_waiters{job="picket-standby",instance="n1"}', values: 2x21 22x8}
      - {series: 'picket_wait_seconds_count{job="picket-standby",instance="n1"}', values: 0x12 3x17}
      - {series: 'picket_wait_seconds_bucket{job="picket-standby",instance="n1",le="16.384"}', values: 0x30}
      - {series: 'picket_audit_events_missed_total{job="picket-standby",instance="n1"}', values: 5000x30}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="PicketLongWaits",job="picket-slow"}', value: 1}
          - {labels: '{alertname="PicketQueuesGrowing",job="picket-stuck"}', value: 1}
          - {labels: '{alertname="PicketAuditLogIncomplete",job="picket-full"}', value: 1}
          - {labels: '{alertname="PicketAuditLogIncomplete",job="picket-gap"}', value: 1}
