# Larger than any node.
apiVersion: batch/v1
kind: Job
metadata: {namespace: data, name: warehouse-sync}
spec:
  parallelism: 2
  template:
    metadata: {labels: {app: warehouse-sync}}
    spec:
      schedulerName: berth
      containers:
        - name: warehouse-sync
          image: registry.example/warehouse-sync:2.0
          resources: {requests: {cpu: 18, memory: 24Gi}}
---
# A slip of the finger: the label says ssd.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: search}
spec:
  replicas: 3
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      schedulerName: berth
      nodeSelector: {disktype: sdd}
      containers:
        - name: search
          image: registry.example/search:2.0
          resources: {requests: {cpu: 1, memory: 8Gi}}
---
# Selects the batch pool, and does not tolerate its taint.
apiVersion: batch/v1
kind: Job
metadata: {namespace: data, name: backfill}
spec:
  parallelism: 1
  template:
    metadata: {labels: {app: backfill}}
    spec:
      schedulerName: berth
      nodeSelector: {pool: batch}
      containers:
        - name: backfill
          image: registry.example/backfill:2.0
          resources: {requests: {cpu: 1, memory: 4Gi}}
---
# Four replicas that each want a zone to themselves, in three zones.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: sessions}
spec:
  replicas: 4
  selector: {matchLabels: {app: sessions}}
  template:
    metadata: {labels: {app: sessions}}
    spec:
      schedulerName: berth
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: sessions}}}
      containers:
        - name: sessions
          image: registry.example/sessions:2.0
          resources: {requests: {cpu: 500m, memory: 4Gi}}
---
# Its claim was never created.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: monitoring, name: grafana}
spec:
  replicas: 1
  selector: {matchLabels: {app: grafana}}
  template:
    metadata: {labels: {app: grafana}}
    spec:
      schedulerName: berth
      volumes: [{name: data, persistentVolumeClaim: {claimName: grafana-data}}]
      containers:
        - name: grafana
          image: registry.example/grafana:12.1
          resources: {requests: {cpu: 500m, memory: 1Gi}}
---
# Waits for a quota controller to lift its gate.
apiVersion: batch/v1
kind: Job
metadata: {namespace: ml, name: evaluation}
spec:
  parallelism: 1
  template:
    metadata: {labels: {app: evaluation}}
    spec:
      schedulerName: berth
      schedulingGates: [{name: example.com/quota}]
      containers:
        - name: evaluation
          image: registry.example/evaluation:2.0
          resources: {requests: {cpu: 2, memory: 8Gi}}
