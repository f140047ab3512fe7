{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{/* For what lives outside the release's namespace. */}}
{{- define "berth.globalName" -}}
{{ .Release.Namespace }}:{{ include "berth.name" . }}
{{- end }}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "berth.selector" -}}
{{ include "berth.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.pod" -}}
# Never Berth, which could then not be started again once it had stopped.
schedulerName: default-scheduler
enableServiceLinks: false
# No user is named: the image has one, and OpenShift admits only those of the namespace's own range.
securityContext:
  runAsNonRoot: true
  {{- if and (eq .Values.mode "observe") (not (or .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1"))) }}
  fsGroup: 65532 # So that the observer may write to its volume.
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
priorityClassName: {{ quote .Values.priorityClassName }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "berth.container" -}}
{{- $servesPages := has (last .) (list "web" "observer") }}
{{- with first . -}}
name: berth
image: "{{ required "Set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
envFrom:
  {{- if $servesPages }}
  - configMapRef: { name: {{ include "berth.name" . }}-hosts }
  {{- end }}
  {{- with .Values.secretName }}
  - secretRef: { name: {{ quote . }} }
  {{- end }}
env:
  {{- with .Values.pool.nodeLabels }}
  {{- $labels := list }}
  {{- range $key, $value := . }}
    {{- $labels = append $labels (printf "%s=%s" $key (include "berth.text" $value)) }}
  {{- end }}
  - { name: BERTH_NODE_POOL, value: {{ join "," $labels | quote }} }
  {{- end }}
  {{- if .Values.lockPolicy }}
  - { name: BERTH_POLICY_FILE, value: /etc/berth/policy.yaml }
  {{- end }}
  {{- range $name, $value := .Values.env }}
  - { name: {{ quote $name }}, value: {{ include "berth.text" $value | quote }} }
  {{- end }}
{{- end }}
{{- end }}

{{/* A value as it was typed. Helm reads 1000000 as a float, which would print as 1e+06. */}}
{{- define "berth.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}

{{/* The Lease's namespace. */}}
{{- define "berth.leaseNamespace" -}}
{{ (.Values.policy.leaderElection | default dict).resourceNamespace | default "kube-system" }}
{{- end }}

{{- define "berth.mounts" -}}
- { name: tmp, mountPath: /tmp }
- { name: policy, mountPath: /etc/berth, readOnly: true }
{{- end }}

{{- define "berth.volumes" -}}
- { name: tmp, emptyDir: {} }
- { name: policy, configMap: { name: {{ include "berth.name" . }} } }
{{- end }}

{{- define "berth.schedulerArgs" -}}
- --in-cluster
- "--host=::"
- --metrics-port=9090
{{- if not .Values.lockPolicy }}
- --policy=/etc/berth/policy.yaml
{{- end }}
{{- end }}

{{/* Takes a port's name and the path that says whether the pod is ready. */}}
{{- define "berth.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: {{ first . }} }
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 300
livenessProbe:
  httpGet: { path: /healthz, port: {{ first . }} }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: {{ last . }}, port: {{ first . }} }
  timeoutSeconds: 5
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "berth.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "berth.selector" . | nindent 8 }}
{{- end }}

{{/* The policy, with the pool as each profile's added node affinity. BERTH_NODE_POOL holds later revisions to it. */}}
{{- define "berth.policy" -}}
{{- $policy := deepCopy .Values.policy }}
{{- with .Values.pool.nodeLabels }}
  {{- $wanted := list }}
  {{- range $key, $value := . }}
    {{- $wanted = append $wanted (dict "key" $key "operator" "In" "values" (list (include "berth.text" $value))) }}
  {{- end }}
  {{- $terms := dict "nodeSelectorTerms" (list (dict "matchExpressions" $wanted)) }}
  {{- $args := dict "addedAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $terms) }}
  {{- range $profile := required "A pool needs a policy that lists its profiles" ($policy.profiles | default nil) }}
    {{- range $profile.pluginConfig }}
      {{- if eq .name "NodeAffinity" }}
        {{- fail "pool.nodeLabels cannot be combined with a pluginConfig for NodeAffinity: put the labels there" }}
      {{- end }}
    {{- end }}
    {{- $_ := set $profile "pluginConfig" (append ($profile.pluginConfig | default list) (dict "name" "NodeAffinity" "args" $args)) }}
  {{- end }}
{{- end }}
{{- toYaml $policy }}
{{- end }}
