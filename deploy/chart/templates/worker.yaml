{{- if eq .Values.mode "schedule" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" . }}-worker
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "worker") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "worker") | nindent 8 }}
      annotations:
        checksum/policy: {{ include "berth.policy" . | sha256sum | quote }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      {{- include "berth.spread" (list . "worker") | nindent 6 }}
      serviceAccountName: {{ include "berth.name" . }}
      # A worker whose database hangs takes about 36 s to stop.
      terminationGracePeriodSeconds: 45
      containers:
        - {{- include "berth.container" (list . "worker") | nindent 10 }}
          args:
            - worker
            {{- include "berth.schedulerArgs" . | nindent 12 }}
          ports:
            - { name: metrics, containerPort: 9090 }
          {{- include "berth.probes" (list "metrics" "/readyz") | nindent 10 }}
          resources: {{ toJson .Values.worker.resources }}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            {{- if .Values.extenderSecretName }}
            - { name: extenders, mountPath: /etc/berth-extenders, readOnly: true }
            {{- end }}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- with .Values.extenderSecretName }}
        - { name: extenders, secret: { secretName: {{ quote . }} } }
        {{- end }}
{{- end }}
