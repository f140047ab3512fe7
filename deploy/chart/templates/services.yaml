{{- $observing := eq .Values.mode "observe" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" (list . (ternary "observer" "web" $observing)) | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}-metrics
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A worker that is not ready is the one to look at.
  selector:
    {{- include "berth.selector" (list . (ternary "observer" "worker" $observing)) | nindent 4 }}
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
---
# The names under which the pages are served. BERTH_ALLOWED_HOSTS in `env` or in the Secret replaces them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}-hosts
  {{- include "berth.metadata" . | nindent 2 }}
data:
  {{- $service := printf "%s.%s" (include "berth.name" .) .Release.Namespace }}
  BERTH_ALLOWED_HOSTS: {{ include "berth.name" . }},{{ $service }},{{ $service }}.svc,{{ $service }}.svc.cluster.local
