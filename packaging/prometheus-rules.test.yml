# Each alert is quiet while its cause is absent or brief, and then fires.
rule_files: [prometheus-rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="taproom",instance="a"}'
        values: 1x9 0x10
      - series: 'up{job="other",instance="z"}'
        values: 0x20
    alert_rule_test:
      - {alertname: TaproomDown, eval_time: 11m, exp_alerts: []}
      - alertname: TaproomDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, job: taproom}
            exp_annotations:
              summary: "Prometheus cannot scrape a."

  - interval: 1m
    input_series:
      - series: 'taproom_writes_refused{instance="a",bucket="b"}'
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: TaproomWritesRefused, eval_time: 10m, exp_alerts: []}
      - alertname: TaproomWritesRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, bucket: b}
            exp_annotations:
              summary: "Bucket b refuses writes. Its disk is full or has failed."

  - interval: 1m
    input_series:
      - series: 'taproom_error_replies_total{instance="a",status="500"}'
        values: 0x19 1+1x20
      - series: 'taproom_error_replies_total{instance="a",status="404"}'
        values: 0+600x40
    alert_rule_test:
      - {alertname: TaproomServerErrors, eval_time: 29m, exp_alerts: []}
      - alertname: TaproomServerErrors
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Requests keep failing on a. See its log."

  # A full disk is critical on the binary protocol too.
  - interval: 1m
    input_series:
      - series: 'taproom_error_replies_total{instance="a",status="0x82"}'
        values: 0x19 600+600x20
    alert_rule_test:
      - {alertname: TaproomServerErrors, eval_time: 29m, exp_alerts: []}
      - {alertname: TaproomBusy, eval_time: 32m, exp_alerts: []}
      - alertname: TaproomServerErrors
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Requests keep failing on a. See its log."

  - interval: 1m
    input_series:
      - series: 'taproom_error_replies_total{instance="a",status="0x86"}'
        values: 0+30x19 1200+600x20
    alert_rule_test:
      - {alertname: TaproomBusy, eval_time: 29m, exp_alerts: []}
      - alertname: TaproomBusy
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a keeps telling clients to try again later."

  - interval: 1m
    input_series:
      - series: 'taproom_tasks_failing{instance="a",bucket="b"}'
        values: 0x9 2x10
    alert_rule_test:
      - {alertname: TaproomTaskFailing, eval_time: 14m, exp_alerts: []}
      - alertname: TaproomTaskFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b}
            exp_annotations:
              summary: "A background task of bucket b is failing. Run taproom doctor."

  - interval: 1m
    input_series:
      - series: 'taproom_request_duration_seconds_bucket{instance="a",bucket="b",operation="get",le="0.065536"}'
        values: 0+100x19 1950+50x20
      - series: 'taproom_request_duration_seconds_bucket{instance="a",bucket="b",operation="get",le="0.131072"}'
        values: 0+100x19 1950+50x20
      - series: 'taproom_request_duration_seconds_bucket{instance="a",bucket="b",operation="get",le="+Inf"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: TaproomSlowReads, eval_time: 29m, exp_alerts: []}
      - alertname: TaproomSlowReads
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b}
            exp_annotations:
              summary: "Over 1% of reads in bucket b take more than 100 ms."

  - interval: 1m
    input_series:
      - series: 'taproom_hot_types_exceed_quota{instance="a",bucket="b"}'
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: TaproomHotDataExceedsQuota, eval_time: 24m, exp_alerts: []}
      - alertname: TaproomHotDataExceedsQuota
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b}
            exp_annotations:
              summary: "The hot types and collections of bucket b do not fit in its RAM quota."

  - interval: 1m
    input_series:
      - series: 'taproom_index_lag_documents{instance="a",bucket="b",design="d"}'
        values: 10000x9 10001x20
    alert_rule_test:
      - {alertname: TaproomIndexLag, eval_time: 24m, exp_alerts: []}
      - alertname: TaproomIndexLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b, design: d}
            exp_annotations:
              summary: "Design document d in bucket b is over 10,000 documents behind."

  - interval: 1m
    input_series:
      - series: 'taproom_alarms_active{instance="a",bucket="b",kind="hot_key"}'
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: TaproomKeyAlarm, eval_time: 19m, exp_alerts: []}
      - alertname: TaproomKeyAlarm
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b, kind: hot_key}
            exp_annotations:
              summary: "Bucket b has a hot_key alarm. Run taproom doctor."

  - interval: 1m
    input_series:
      - series: 'taproom_connections{instance="a"}'
        values: 80x9 81x10
      - series: 'taproom_max_connections{instance="a"}'
        values: 100x20
    alert_rule_test:
      - {alertname: TaproomConnectionsNearLimit, eval_time: 14m, exp_alerts: []}
      - alertname: TaproomConnectionsNearLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a is using over 80% of its connections."

  - interval: 1m
    input_series:
      - series: 'taproom_failed_logins_total{instance="a"}'
        values: 0+5x19 200+100x20
    alert_rule_test:
      - {alertname: TaproomFailedLogins, eval_time: 24m, exp_alerts: []}
      - alertname: TaproomFailedLogins
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a has over 10 failed logins a minute. See the audit lines in its log."

  - interval: 1m
    input_series:
      - series: 'taproom_cluster_has_lease{instance="a"}'
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: TaproomNoLease, eval_time: 10m, exp_alerts: []}
      - alertname: TaproomNoLease
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a cannot renew its lease, and serves only stale reads. Check the cluster's first database."

  - interval: 1m
    input_series:
      - series: 'taproom_cluster_unreachable_databases{instance="a"}'
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: TaproomDatabaseUnreachable, eval_time: 10m, exp_alerts: []}
      - alertname: TaproomDatabaseUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a cannot reach one of the cluster's databases."

  - interval: 1m
    input_series:
      - series: 'taproom_cluster_unserved_partitions{instance="a",bucket="b"}'
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: TaproomPartitionUnserved, eval_time: 10m, exp_alerts: []}
      - alertname: TaproomPartitionUnserved
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, bucket: b}
            exp_annotations:
              summary: "No node serves some partitions of bucket b. Run taproom cluster status."

  - interval: 1m
    input_series:
      - series: 'taproom_cluster_partitions_without_standby{instance="a",bucket="b"}'
        values: 0x9 3x20
    alert_rule_test:
      - {alertname: TaproomNoStandby, eval_time: 24m, exp_alerts: []}
      - alertname: TaproomNoStandby
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bucket: b}
            exp_annotations:
              summary: "Some partitions of bucket b have no standby, so a takeover would be slow."
