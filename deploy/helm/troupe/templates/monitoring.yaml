apiVersion: v1
kind: Service
metadata:
  {{- include "troupe.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "troupe.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics

{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "troupe.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "troupe.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if (.Values.metrics).secure }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- with .Values.metrics.certSecret }}
        serverName: {{ include "troupe.name" $ }}.{{ $.Release.Namespace }}.svc
        ca:
          secret:
            name: {{ quote . }}
            key: ca.crt
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
{{- end }}

{{- if (.Values.metrics).secure }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "troupe.name" . }}-metrics-reader
  labels:
    {{- include "troupe.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}

{{- if .Values.alerts.enabled }}
{{- $name := include "troupe.name" . }}
{{- $selector := .Values.alerts.selector | default (printf "namespace=%q,job=%q" .Release.Namespace $name) }}
{{- $rules := .Files.Get "alerts.yaml" | fromYamlArray }}
{{- range $rules }}
  {{- $_ := set . "expr" (.expr | replace "REPLICAS" (toString $.Values.replicas) | replace "SELECTOR" $selector) }}
  {{- $_ = merge .labels (dict "namespace" $.Release.Namespace "release" $.Release.Name) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "troupe.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ $name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
