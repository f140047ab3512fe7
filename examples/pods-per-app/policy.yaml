apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: PodsPerApp
    pluginConfig:
      - name: PodsPerApp
        args:
          limit: 1
