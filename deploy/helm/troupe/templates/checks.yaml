{{- /* Refuses values that are each valid, but that together would give a Pod that cannot work. */}}
{{- $controllers := .Values.controllers }}

{{- $anyIsOn := false }}
{{- range $controllers }}{{ $anyIsOn = or $anyIsOn .enabled }}{{ end }}
{{- if not $anyIsOn }}
  {{- fail "no controller is on: set some controllers.<name>.enabled, or replicas=0 to stop Troupe" }}
{{- end }}

{{- if and $controllers.nodepool.takeOver (not $controllers.nodepool.enabled) }}
  {{- fail "controllers.nodepool.takeOver needs controllers.nodepool.enabled" }}
{{- end }}

{{- if and .Values.namespaces (or $controllers.seed.enabled $controllers.shoot.enabled) }}
  {{- fail "namespaces cannot be set with the seed or shoot controller, which must see every Shoot: give those a release of their own" }}
{{- end }}

{{- if and .Values.alerts.enabled (not .Values.serviceMonitor.enabled) (not .Values.alerts.selector) }}
  {{- fail "alerts.enabled needs serviceMonitor.enabled, or alerts.selector if you scrape Troupe in another way" }}
{{- end }}

{{- if and (.Values.metrics).certSecret (not (.Values.metrics).secure) }}
  {{- fail "metrics.certSecret needs metrics.secure" }}
{{- end }}

{{- $free := (.Files.Get "generated.yaml" | fromYaml).settings }}
{{- $instead := dict "controllers" "controllers.<name>.enabled" "namespaces" "namespaces" "install-crds" "installCRDs" "metrics-secure" "metrics.secure" }}
{{- $settings := dict }}
{{- range $flag, $value := .Values.settings }}
  {{- if hasKey $instead $flag }}
    {{- fail (printf "settings.%s would not change the roles: use the value %s" $flag (get $instead $flag)) }}
  {{- else if not (has $flag $free) }}
    {{- fail (printf "settings.%s is unknown, or is set by the chart. These can be set: %s" $flag (join ", " $free)) }}
  {{- else if not (kindIs "invalid" $value) }}
    {{- $text := include "troupe.setting" $value }}
    {{- with include "troupe.settingFault" (dict "flag" $flag "value" $text "controllers" (keys $controllers | sortAlpha)) }}
      {{- fail (printf "settings.%s is %q, but must be %s" $flag $text .) }}
    {{- end }}
    {{- $_ := set $settings $flag $text }}
  {{- end }}
{{- end }}
{{- /* A variable may replace one of the defaults. */}}
{{- if not (regexMatch "TROUPE_LEADER_ELECT" (toJson .Values.extraEnv)) }}
  {{- include "troupe.checkElection" $settings }}
{{- end }}

{{- range $label, $_ := .Values.podLabels }}
  {{- if hasKey (include "troupe.labels" $ | fromYaml) $label }}
    {{- fail (printf "podLabels: %s is set by the chart" $label) }}
  {{- end }}
{{- end }}
