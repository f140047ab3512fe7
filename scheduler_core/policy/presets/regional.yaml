# As default, and each Service stays in one region. Nodes that name no region are not used.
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
          - name: ServiceAffinity
          - name: NodeLabel
          - name: StatusRateLimit
    pluginConfig:
      - name: ServiceAntiAffinity
        args:
          label: topology.kubernetes.io/zone
      - name: ServiceAffinity
        args:
          affinityLabels: [topology.kubernetes.io/region]
      - name: NodeLabel
        args:
          presentLabels: [topology.kubernetes.io/region]
