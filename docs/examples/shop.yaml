# Two nodes, a web tier and a database with a budget. Try: berth simulate docs/examples/shop.yaml --drain node-1
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: node-1, labels: {disktype: ssd}}
    status: &ready
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
      conditions: [{type: Ready, status: "True"}]
  - metadata: {name: node-2}
    status: *ready
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: shop, name: postgres}
spec:
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      nodeSelector: {disktype: ssd}
      containers: [{name: postgres, image: "postgres:17", resources: {requests: {cpu: 2, memory: 8Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: shop, name: postgres}
spec: {minAvailable: 1, selector: {matchLabels: {app: postgres}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:1", resources: {requests: {cpu: 1, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: postgres-0
  labels: {app: postgres}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: postgres, controller: true}]
spec:
  nodeName: node-1
  containers: [{name: postgres, image: "postgres:17", resources: {requests: {cpu: 2, memory: 8Gi}}}]
status: {phase: Running}
