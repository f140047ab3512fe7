{{- if eq .Values.mode "schedule" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" . }}-web
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.web.replicas }}
  selector:
    matchLabels:
      {{- include "berth.selector" (list . "web") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "web") | nindent 8 }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      {{- include "berth.spread" (list . "web") | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - {{- include "berth.container" (list . "web") | nindent 10 }}
          args: [web, "--host=::"]
          ports:
            - { name: http, containerPort: 8000 }
          # Not /readyz: with every worker dead, the pages still show the last state and its age.
          {{- include "berth.probes" (list "http" "/healthz") | nindent 10 }}
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
{{- end }}
