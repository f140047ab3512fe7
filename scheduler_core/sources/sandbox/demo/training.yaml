# Team vision borrows the idle GPUs of team speech, until its limit holds the last two pods.
apiVersion: batch/v1
kind: Job
metadata: {namespace: vision, name: sweep}
spec:
  parallelism: 16
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata: {labels: {app: sweep}}
    spec:
      schedulerName: berth
      restartPolicy: Never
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
