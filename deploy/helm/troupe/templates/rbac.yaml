{{- /* Sorts the rules of generated.yaml into roles, as `troupe rbac` does. The key "" stands for the whole cluster. */}}
{{- $generated := .Files.Get "generated.yaml" | fromYaml }}
{{- $name := include "troupe.name" . }}
{{- $places := dict }}
{{- $aggregates := dict }}
{{- range $controller, $rules := $generated.controllers }}
  {{- if dig $controller "enabled" false $.Values.controllers }}
    {{- $needs := list (list "" $rules.cluster) }}
    {{- if $.Values.installCRDs }}
      {{- $needs = append $needs (list "" $rules.crds) }}
    {{- end }}
    {{- range $.Values.namespaces | default (list "") }}
      {{- $needs = append $needs (list . $rules.watched) }}
    {{- end }}
    {{- $needs = append $needs (list (empty $.Values.namespaces | ternary "" "default") $rules.default) }}
    {{- range $need := $needs }}
      {{- with last $need }}
        {{- $_ := concat (get $places (first $need) | default list) . | uniq | set $places (first $need) }}
      {{- end }}
    {{- end }}
    {{- range $into, $granted := pick $rules "view" "edit" }}
      {{- $_ := concat (get $aggregates $into | default list) $granted | uniq | set $aggregates $into }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if (.Values.metrics).secure }}
  {{- $_ := concat (get $places "" | default list) $generated.metrics | set $places "" }}
{{- end }}

{{- $election := toJson $generated.election | replace "LEASE" $name | fromJsonArray }}
{{- $roles := list (dict "name" (print $name "-leader-election") "namespace" .Release.Namespace "rules" $election) }}
{{- range $namespace, $rules := $places }}
  {{- $roles = append $roles (dict "name" $name "namespace" $namespace "rules" $rules) }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "troupe.metadata" . | nindent 2 }}

{{- range $role := $roles }}
{{- $kind := empty $role.namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $role.name "labels" (include "troupe.labels" $ | fromYaml) }}
{{- with $role.namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $role.rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $role.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}

{{- if .Values.rbac.aggregate }}
{{- range $into, $rules := $aggregates }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $into }}
  labels:
    {{- include "troupe.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $into }}: "true"
rules:
  {{- range $rules }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
