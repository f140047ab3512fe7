# observe:  one pod with a read-only role and no other server. It explains the pods of every scheduler.
# schedule: workers that bind pods whose schedulerName is berth, and web pods, on your PostgreSQL and Valkey or Redis.
mode: observe

image:
  repository: "" # Required: where you pushed the image built from deploy/Dockerfile.
  tag: "" # The chart's appVersion if empty.
  pullSecrets: []

# A Secret whose keys become environment variables. To schedule, it needs DATABASE_URL, REDIS_URL and BERTH_SECRET_KEY.
# Without BERTH_ADMIN_PASSWORD, the user admin has no password until `berth changepassword admin` sets one.
secretName: ""

# Other settings, such as BERTH_URL.
env:
  BERTH_LOG_FORMAT: json

pool:
  # Berth places pods only on nodes with all of these labels, whatever policy an admin activates.
  # Taint those nodes, so that no other scheduler uses them.
  nodeLabels: {}

# A KubeSchedulerConfiguration. It becomes the active revision whenever it changes here.
policy:
  apiVersion: kubescheduler.config.k8s.io/v1
  kind: KubeSchedulerConfiguration
  profiles:
    - schedulerName: berth
      plugins:
        multiPoint:
          enabled:
            - name: NodeHealth
            - name: ServiceSpreading
            - name: ServiceAntiAffinity
            - name: StatusRateLimit
      pluginConfig:
        - name: ServiceAntiAffinity
          args:
            label: topology.kubernetes.io/zone

# If true, the policy above is the only one, and the admin cannot change it.
lockPolicy: false

# A Secret with the files that extenders' tlsConfig names. Workers mount it at /etc/berth-extenders.
extenderSecretName: ""

worker:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 512Mi }

web:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }

observer:
  # Users and records are kept in a claim that the chart makes, and leaves when it is uninstalled.
  storage: 8Gi
  storageClassName: "" # The cluster's default if empty.
  claimName: "" # A claim of your own, in its place.
  ephemeral: false # No claim, for a cluster without storage. Users and records then end with the pod.
  resources:
    requests: { cpu: 250m, memory: 512Mi }

# Helm detects OpenShift when it talks to the cluster. Set this for `helm template`.
openshift: false

# For Berth's own pods.
priorityClassName: ""
nodeSelector: {}
tolerations: []
