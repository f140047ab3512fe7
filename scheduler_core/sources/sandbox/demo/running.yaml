# The workloads that find room.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: storefront}
spec:
  replicas: 12
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      schedulerName: berth
      containers:
        - name: storefront
          image: registry.example/storefront:2.0
          resources: {requests: {cpu: 1500m, memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: checkout}
spec:
  replicas: 9
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      schedulerName: berth
      containers:
        - name: checkout
          image: registry.example/checkout:2.0
          resources: {requests: {cpu: 2, memory: 4Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: catalog}
spec:
  replicas: 12
  selector: {matchLabels: {app: catalog}}
  template:
    metadata: {labels: {app: catalog}}
    spec:
      schedulerName: berth
      containers:
        - name: catalog
          image: registry.example/catalog:2.0
          resources: {requests: {cpu: 2, memory: 6Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: cart}
spec:
  replicas: 6
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      schedulerName: berth
      containers:
        - name: cart
          image: registry.example/cart:2.0
          resources: {requests: {cpu: 1, memory: 3Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: shop, name: thumbnails}
spec:
  parallelism: 24
  backoffLimit: 2000000000 # Its pods on spot nodes are lost again and again.
  template:
    metadata: {labels: {app: thumbnails}}
    spec:
      schedulerName: berth
      containers:
        - name: thumbnails
          image: registry.example/thumbnails:2.0
          resources: {requests: {cpu: 2500m, memory: 4Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: data, name: postgres}
spec:
  replicas: 3
  selector: {matchLabels: {app: postgres}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: zonal-ssd, accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      schedulerName: berth
      nodeSelector: {disktype: ssd}
      containers:
        - name: postgres
          image: registry.example/postgres:17
          resources: {requests: {cpu: 6, memory: 64Gi}}
---
# Takes all the GPUs but one.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: ml, name: embeddings}
spec:
  replicas: 7
  selector: {matchLabels: {app: embeddings}}
  template:
    metadata: {labels: {app: embeddings}}
    spec:
      schedulerName: berth
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: embeddings
          image: registry.example/embeddings:2.0
          resources: {requests: {cpu: 2, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}
---
# Wants that GPU, just when its node is out of sync.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: ml, name: finetune}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: finetune}}
        spec:
          schedulerName: berth
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers:
            - name: finetune
              image: registry.example/finetune:2.0
              resources: {requests: {cpu: 4, memory: 32Gi}, limits: {nvidia.com/gpu: 1}}
---
# Fills the batch pool.
apiVersion: batch/v1
kind: Job
metadata: {namespace: data, name: reindex}
spec:
  parallelism: 4
  backoffLimit: 2000000000 # One of its pods is preempted every minute.
  template:
    metadata: {labels: {app: reindex}}
    spec:
      schedulerName: berth
      priorityClassName: best-effort
      nodeSelector: {pool: batch}
      tolerations: [{key: dedicated, value: batch}]
      containers:
        - name: reindex
          image: registry.example/reindex:2.0
          resources: {requests: {cpu: 7, memory: 16Gi}}
---
# Preempts one of those pods.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: payments, name: settlement}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: settlement}}
        spec:
          schedulerName: berth
          priorityClassName: business-critical
          nodeSelector: {pool: batch}
          tolerations: [{key: dedicated, value: batch}]
          containers:
            - name: settlement
              image: registry.example/settlement:2.0
              resources: {requests: {cpu: 6, memory: 24Gi}}
