{{- if eq .Values.mode "observe" }}
{{- $claim := .Values.observer.claimName }}
{{- if not (or $claim .Values.observer.ephemeral) }}
{{- $claim = printf "%s-observer" (include "berth.name" .) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  {{- include "berth.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # A change of mode, or an uninstall, must not delete the users and the history.
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: {{ .Values.observer.storage | default "8Gi" | quote }} }
  {{- with .Values.observer.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
---
{{- end }}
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
      terminationGracePeriodSeconds: 45
      containers:
        - {{- include "berth.container" (list . "observer") | nindent 10 }}
          args:
            - up
            - --observe
            - --data-dir=/data
            - --no-random-password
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
        {{- with $claim }}
        - { name: data, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- else }}
        - { name: data, emptyDir: {} }
        {{- end }}
{{- end }}
