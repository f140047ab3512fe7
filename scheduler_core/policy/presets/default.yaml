# kube-scheduler's rules, and also: avoid unhealthy nodes, spread Services over nodes and zones, limit status writes.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: NodeHealth
          - name: ServiceSpreading
          - name: ServiceAntiAffinity
          - name: StatusRateLimit
    pluginConfig:
      - name: ServiceAntiAffinity
        args:
          label: topology.kubernetes.io/zone
