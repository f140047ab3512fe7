apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}
  {{- include "berth.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- include "berth.policy" . | nindent 4 }}
