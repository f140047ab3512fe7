{{- if eq .Values.mode "schedule" }}
{{- range $component := list "worker" "web" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "berth.name" $ }}-{{ $component }}
  {{- include "berth.metadata" $ | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
