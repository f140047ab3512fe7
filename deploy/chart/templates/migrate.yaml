{{- if eq .Values.mode "schedule" }}
{{- $_ := required "To schedule, set secretName to a Secret with DATABASE_URL, REDIS_URL and BERTH_SECRET_KEY" .Values.secretName }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "berth.name" . }}-migrate
  {{- include "berth.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "berth.selector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "berth.pod" . | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - {{- include "berth.container" (list . "migrate") | nindent 10 }}
          args: [migrate, --no-random-password]
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
{{- end }}
