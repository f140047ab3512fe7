# Example Prometheus rules. They expect the workers' metrics under job="berth", since kube-scheduler uses some of the
# same names. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: berth
    rules:
      - alert: BerthHasNoLeader
        expr: absent(leader_election_master_status{job="berth"} == 1 and berth_ready{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker leads, so none of Berth's pods are placed. Run `berth doctor`.
      - alert: BerthCannotReachTheCluster
        expr: berth_cluster_reachable{job="berth"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the API server. Its log says why."
      - alert: BerthFailsToSchedule
        expr: sum(rate(scheduler_schedule_attempts_total{job="berth", result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binds are denied, or a rule fails. /decisions/ shows the errors.
      - alert: BerthPodsStayPending
        expr: sum(scheduler_pending_pods{job="berth", queue!="gated"} and on (instance) leader_election_master_status{job="berth"} == 1) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The queue has not been empty for half an hour. /pods/ groups the pods by cause.
      - alert: BerthNodesOutOfSync
        expr: sum(berth_nodes{job="berth", state="OutOfSync"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes report less than their pods use. A device plugin may be down.
      - alert: BerthRecordsLag
        expr: berth_recorder_lag_seconds{job="berth"} > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The database is down, full or slow. Scheduling goes on, and decisions wait in memory.
      - alert: BerthLosesDecisions
        expr: delta(berth_dropped_decisions{job="berth"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some decisions could not be stored, so the history has gaps.
      - alert: BerthCannotStoreRecords
        expr: delta(berth_unstorable_records{job="berth"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Rows were left out for a value that cannot be stored. The worker's log says which.
      - alert: BerthPagesAreNotLive
        expr: berth_broker_reachable{job="berth"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The broker is down. Scheduling and recording go on, but what-if and previews do not.
      - alert: BerthWorkersDisagreeOnPolicy
        expr: min(berth_policy_revision{job="berth"}) != max(berth_policy_revision{job="berth"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker has refused the active revision, or cannot read it. The admin says which.
