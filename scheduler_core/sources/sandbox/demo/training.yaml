# Team vision borrows the idle GPUs of team speech, until its limit holds the last two pods.
apiVersion: apps/v1
kind: Deployment  # A Job would wait for minutes before it replaced so many evicted pods.
metadata: {namespace: vision, name: sweep}
spec:
  replicas: 16
  selector: {matchLabels: {app: sweep}}
  template:
    metadata: {labels: {app: sweep}}
    spec:
      schedulerName: berth
      nodeSelector: {pool: training}
      tolerations: [{key: dedicated, value: training}]
      containers:
        - name: sweep
          image: registry.example/sweep:1.4
          resources: {requests: {cpu: 2, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}
---
# A gang of team speech, which takes its guarantee back.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: speech, name: pretrain}
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 2
      parallelism: 2
      template:
        metadata:
          labels:
            app: pretrain
            pod-group.scheduling.sigs.k8s.io/name: pretrain
            pod-group.scheduling.sigs.k8s.io/min-available: "2"
        spec:
          schedulerName: berth
          restartPolicy: Never
          nodeSelector: {pool: training}
          tolerations: [{key: dedicated, value: training}]
          containers:
            - name: pretrain
              image: registry.example/pretrain:0.9
              resources: {requests: {cpu: 8, memory: 64Gi}, limits: {nvidia.com/gpu: 4}}
