{{- if eq .Values.mode "observe" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" . }}-observer
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: 1
  strategy: { type: Recreate } # One process at a time may use the data folder.
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "observer") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "observer") | nindent 8 }}
      annotations:
        checksum/policy: {{ include "berth.policy" . | sha256sum | quote }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      serviceAccountName: {{ include "berth.name" . }}
      containers:
        - {{- include "berth.container" . | nindent 10 }}
          args:
            - up
            - --observe
            - --data-dir=/data
            {{- include "berth.schedulerArgs" . | nindent 12 }}
          ports:
            - { name: http, containerPort: 8000 }
            - { name: metrics, containerPort: 9090 }
          {{- include "berth.probes" (list "http" "/healthz") | nindent 10 }}
          resources: {{ toJson .Values.observer.resources }}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            - { name: data, mountPath: /data }
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- with .Values.observer.claimName }}
        - { name: data, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- else }}
        - { name: data, emptyDir: {} }
        {{- end }}
{{- end }}
