# The fullest node first, so that an autoscaler can remove the empty ones. Pods are spread only if they ask to be.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: NodeHealth
          - name: StatusRateLimit
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
      - name: PodTopologySpread
        args:
          defaultingType: List
