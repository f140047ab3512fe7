# What the workloads rely on.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClassList
items:
  - {metadata: {name: best-effort}, value: -100}
  - {metadata: {name: business-critical}, value: 100000}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: zonal-ssd}
provisioner: disk.csi.example
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: ServiceList
items:
  - {metadata: {namespace: shop, name: storefront}, spec: {selector: {app: storefront}}}
  - {metadata: {namespace: shop, name: checkout}, spec: {selector: {app: checkout}}}
  - {metadata: {namespace: shop, name: catalog}, spec: {selector: {app: catalog}}}
  - {metadata: {namespace: shop, name: cart}, spec: {selector: {app: cart}}}
  - {metadata: {namespace: shop, name: sessions}, spec: {selector: {app: sessions}}}
  - {metadata: {namespace: data, name: postgres}, spec: {selector: {app: postgres}}}
  - {metadata: {namespace: ml, name: embeddings}, spec: {selector: {app: embeddings}}}
---
# Each of its pods is tied to one node by matchFields.
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: monitoring, name: node-exporter}
spec:
  selector: {matchLabels: {app: node-exporter}}
  template:
    metadata: {labels: {app: node-exporter}}
    spec:
      schedulerName: berth
      tolerations: [{operator: Exists}]
      containers:
        - name: node-exporter
          image: registry.example/node-exporter:1.9
          resources: {requests: {cpu: 100m, memory: 128Mi}}
