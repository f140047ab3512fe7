# Exactly kube-scheduler's plugins and weights.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        disabled:
          - name: GangScheduling
