{{- define "berth.binding" -}}
subjects:
  - { kind: ServiceAccount, name: {{ include "berth.name" (first .) }}, namespace: {{ quote (first .).Release.Namespace }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ include "berth.globalName" (first .) | quote }} }
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "berth.name" . }}
  {{- include "berth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.globalName" . | quote }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [list, watch]
  - { apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Only pods that claim devices need these.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # Berth schedules without these. Forecasts, fixes and explanations of workloads read them.
  - { apiGroups: [""], resources: [limitranges, resourcequotas, serviceaccounts], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list, watch] }
  - { apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch] }
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch] }
  - { apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch] }
  # Only the members of a gang need their PodGroup.
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
  - { apiGroups: [""], resources: [events], verbs: [list] }
  {{- if eq .Values.mode "schedule" }}
  - { apiGroups: [""], resources: [pods], verbs: [get, delete] }
  - { apiGroups: [""], resources: [pods/binding], verbs: [create] }
  - { apiGroups: [""], resources: [pods/status, persistentvolumeclaims, persistentvolumes], verbs: [patch] }
  - { apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, create, patch, update] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch] }
  - { apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch] }
  - { apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch] }
  - { apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "berth.globalName" . | quote }}
{{ include "berth.binding" (list . "ClusterRole") }}
{{- if eq .Values.mode "schedule" }}
{{- $election := .Values.policy.leaderElection | default dict }}
{{- $namespace := include "berth.leaseNamespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "berth.globalName" . | quote }}
  namespace: {{ quote $namespace }}
rules:
  # RBAC cannot limit a create to one name.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $election.resourceName | default "berth" | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "berth.globalName" . | quote }}
  namespace: {{ quote $namespace }}
{{ include "berth.binding" (list . "Role") }}
{{- end }}
