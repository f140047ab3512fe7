# The training pool's cards come through dynamic resource allocation. `fleet.py` publishes them.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: video.example.com}
spec:
  selectors: [{cel: {expression: 'device.driver == "video.example.com"'}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplateList
items:
  - metadata: {namespace: media, name: one-card}
    spec: {spec: {devices: {requests: [{name: card, exactly: {deviceClassName: video.example.com}}]}}}
  - metadata: {namespace: media, name: two-large-cards}
    spec:
      spec:
        devices:
          requests:
            - name: cards
              exactly:
                deviceClassName: video.example.com
                count: 2
                selectors: [{cel: {expression: 'device.attributes["video.example.com"].model == "large"'}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: media, name: transcode}
spec:
  replicas: 2
  selector: {matchLabels: {app: transcode}}
  template:
    metadata: {labels: {app: transcode}}
    spec:
      schedulerName: berth
      tolerations: [{key: dedicated, value: training}]
      resourceClaims: [{name: card, resourceClaimTemplateName: one-card}]
      containers:
        - name: transcode
          image: registry.example/transcode:3.2
          resources: {requests: {cpu: 1, memory: 4Gi}}
---
# Each node has two large cards, and a replica of transcode holds one of them. A move would free a pair.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: media, name: upscale}
spec:
  replicas: 1
  selector: {matchLabels: {app: upscale}}
  template:
    metadata: {labels: {app: upscale}}
    spec:
      schedulerName: berth
      tolerations: [{key: dedicated, value: training}]
      resourceClaims: [{name: cards, resourceClaimTemplateName: two-large-cards}]
      containers:
        - name: upscale
          image: registry.example/upscale:1.1
          resources: {requests: {cpu: 1, memory: 8Gi}}
