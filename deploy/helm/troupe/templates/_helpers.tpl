{{/* The name of the release's objects, and of its Lease. */}}
{{- define "troupe.name" -}}
{{ contains "troupe" .Release.Name | ternary .Release.Name (print .Release.Name "-troupe") | replace "." "-" }}
{{- end }}

{{- define "troupe.selector" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "troupe.labels" -}}
{{ include "troupe.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{/* The metadata of an object that has the release's name and namespace. */}}
{{- define "troupe.metadata" -}}
name: {{ include "troupe.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "troupe.labels" . | nindent 2 }}
{{- end }}

{{/* The value of --controllers. A controller is on by `*`, since naming nodepool makes it take over. Only yurtappset must be named. */}}
{{- define "troupe.controllers" -}}
*
{{- if .Values.controllers.nodepool.takeOver }},nodepool{{ end }}
{{- range $name, $controller := .Values.controllers }}
  {{- if eq $name "yurtappset" }}
    {{- if $controller.enabled }},yurtappset{{ end }}
  {{- else if not $controller.enabled }},-{{ $name }}{{ end }}
{{- end }}
{{- end }}

{{/* A value of `settings` as a flag takes it. Numbers go by JSON, since Go would print 1e+06. */}}
{{- define "troupe.setting" -}}
{{- if kindIs "map" . }}
  {{- $pairs := list }}
  {{- range $key, $value := . }}
    {{- $pairs = append $pairs (print $key "=" (include "troupe.setting" $value)) }}
  {{- end }}
  {{- join "," $pairs }}
{{- else if kindIs "slice" . }}
  {{- join "," . }}
{{- else }}
  {{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}
{{- end }}

{{/* Not empty if the release has admission policies. Their API came with Kubernetes 1.30. */}}
{{- define "troupe.hasPolicies" -}}
{{ if and .Values.admissionPolicies.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}yes{{ end }}
{{- end }}

{{- define "troupe.image" -}}
{{- with .Values.image }}
{{- empty .digest | ternary (print .repository ":" (.tag | default $.Chart.AppVersion)) (print .repository "@" .digest) }}
{{- end }}
{{- end }}
