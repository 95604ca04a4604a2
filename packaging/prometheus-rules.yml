# Alert rules for Prometheus. TaproomDown expects the scrape job to be named "taproom".
groups:
  - name: taproom
    rules:
      - alert: TaproomDown
        expr: up{job="taproom"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."

      - alert: TaproomWritesRefused
        expr: taproom_writes_refused == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Bucket {{ $labels.bucket }} refuses writes. Its disk is full or has failed."

      - alert: TaproomServerErrors
        expr: sum by (instance) (rate(taproom_error_replies_total{status=~"500|507|0x82|0x84"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Requests keep failing on {{ $labels.instance }}. See its log."

      - alert: TaproomBusy
        expr: sum by (instance) (rate(taproom_error_replies_total{status=~"429|503|0x86"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps telling clients to try again later."

      - alert: TaproomTaskFailing
        expr: taproom_tasks_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A background task of bucket {{ $labels.bucket }} is failing. Run taproom doctor."

      - alert: TaproomSlowReads
        expr: histogram_quantile(0.99, sum by (instance, bucket, le) (rate(taproom_request_duration_seconds_bucket{operation="get"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of reads in bucket {{ $labels.bucket }} take more than 100 ms."

      - alert: TaproomHotDataExceedsQuota
        expr: taproom_hot_types_exceed_quota == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hot types and collections of bucket {{ $labels.bucket }} do not fit in its RAM quota."

      - alert: TaproomIndexLag
        expr: taproom_index_lag_documents > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Design document {{ $labels.design }} in bucket {{ $labels.bucket }} is over 10,000 documents behind."

      - alert: TaproomKeyAlarm
        expr: taproom_alarms_active > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Bucket {{ $labels.bucket }} has a {{ $labels.kind }} alarm. Run taproom doctor."

      - alert: TaproomConnectionsNearLimit
        expr: taproom_connections / taproom_max_connections > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is using over 80% of its connections."

      - alert: TaproomFailedLogins
        expr: rate(taproom_failed_logins_total[5m]) * 60 > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 10 failed logins a minute. See the audit lines in its log."

      - alert: TaproomNoLease
        expr: taproom_cluster_has_lease == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease, and serves only stale reads. Check the cluster's first database."

      - alert: TaproomDatabaseUnreachable
        expr: taproom_cluster_unreachable_databases > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach one of the cluster's databases."

      - alert: TaproomPartitionUnserved
        expr: taproom_cluster_unserved_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node serves some partitions of bucket {{ $labels.bucket }}. Run taproom cluster status."

      - alert: TaproomNoStandby
        expr: taproom_cluster_partitions_without_standby > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some partitions of bucket {{ $labels.bucket }} have no standby, so a takeover would be slow."
