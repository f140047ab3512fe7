{{- if eq .Values.mode "schedule" }}
# Without this, Lease renewals wait in the API server's workload-low queues behind binds, and a busy leader loses its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "berth.name" . }}.{{ .Release.Namespace }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: { name: leader-election }
  matchingPrecedence: 200
  distinguisherMethod: { type: ByUser }
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: { name: {{ include "berth.name" . }}, namespace: {{ quote .Release.Namespace }} }
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, get, update]
          namespaces: [{{ include "berth.leaseNamespace" . | quote }}]
{{- end }}
