# A small cluster with three pods that cannot be placed. Try: berth explain docs/examples/cluster.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: node-1, labels: {topology.kubernetes.io/zone: eu-west-1a}}
    status: &ready
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
      conditions: [{type: Ready, status: "True"}]
  - metadata: {name: node-2, labels: {topology.kubernetes.io/zone: eu-west-1b, disktype: ssd}}
    status: *ready
  - metadata: {name: node-3, labels: {topology.kubernetes.io/zone: eu-west-1c}}
    spec: {unschedulable: true}
    status: *ready
  - metadata: {name: node-4, labels: {topology.kubernetes.io/zone: eu-west-1a}}
    spec: {taints: [{key: dedicated, value: batch, effect: NoSchedule}]}
    status: *ready
---
apiVersion: v1
kind: PodList
items:
  - metadata: {namespace: shop, name: catalog}
    spec:
      nodeName: node-1
      containers: [{name: catalog, image: "catalog:4", resources: {requests: {cpu: 6800m, memory: 12Gi}}}]
    status: {phase: Running}
  - metadata: {namespace: shop, name: postgres}
    spec:
      nodeName: node-2
      containers: [{name: postgres, image: "postgres:17", resources: {requests: {cpu: 7, memory: 24Gi}}}]
    status: {phase: Running}
  - metadata: {namespace: shop, name: checkout}
    spec:
      containers: [{name: checkout, image: "checkout:9", resources: {requests: {cpu: 6, memory: 4Gi}}}]
  - metadata: {namespace: shop, name: search}
    spec:
      nodeSelector: {disktype: sdd}
      containers: [{name: search, image: "search:2", resources: {requests: {cpu: 500m, memory: 2Gi}}}]
  - metadata: {namespace: shop, name: sessions}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: eu-west-1c}
      containers: [{name: sessions, image: "sessions:1", resources: {requests: {cpu: 250m, memory: 1Gi}}}]
