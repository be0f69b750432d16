{{/* A duration as Go writes it, in nanoseconds. Empty if it is none, or is negative or longer than a year. */}}
{{- define "troupe.nanoseconds" -}}
{{- if regexMatch `^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$` . }}
  {{- $epoch := toDate "2006-01-02T15:04Z07:00" "1970-01-01T00:00Z" }}
  {{- /* dateModify leaves the date as it is if the duration overflows. */}}
  {{- $nanoseconds := (dateModify . $epoch).UnixNano }}
  {{- if and (ge $nanoseconds 0) (le $nanoseconds 31536000000000000) (or $nanoseconds (not (regexMatch `[1-9]\d{6}` .))) }}
    {{- $nanoseconds }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What the flag .flag needs, if the text .value is not that. A flag that is not listed here takes anything. */}}
{{- define "troupe.settingFault" -}}
{{- $value := trim .value }}
{{- $whole := `\+?\d+(\.0)?` }}
{{- $items := empty $value | ternary list (splitList "," (trimSuffix "," $value)) }}

{{- if regexMatch `-(deadline|delay|duration|interval|period|timeout)$` .flag }}
  {{- if not (include "troupe.nanoseconds" $value) }}a duration from 0 to 8760h, such as 500ms or 1m30s{{ end }}

{{- else if eq .flag "kube-api-qps" }}
  {{- $number := float64 $value }}
  {{- $isNumber := regexMatch `^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$` $value }}
  {{- if not (and $isNumber (or (eq $number 0.0) (and (ge $number 0.001) (le $number 1e6)))) }}0, or a number from 0.001 to 1000000{{ end }}

{{- else if eq .flag "kube-api-burst" }}
  {{- $number := float64 $value }}
  {{- if not (and (regexMatch (printf "^%s$" $whole) $value) (ge $number 1.0) (le $number 1e6)) }}a whole number from 1 to 1000000{{ end }}

{{- else if eq .flag "concurrency" }}
  {{- $fits := true }}
  {{- range $items }}
    {{- $number := splitList "=" . | last | trim | float64 }}
    {{- $isPair := regexMatch (printf `^\s*(%s)\s*=\s*%s\s*$` (join "|" $.controllers) $whole) . }}
    {{- $fits = and $fits $isPair (ge $number 1.0) (le $number 1024.0) }}
  {{- end }}
  {{- if not $fits }}a whole number from 1 to 1024 for any of {{ join ", " .controllers }}{{ end }}

{{- else if eq .flag "fleet-metrics" }}
  {{- if not (has (lower $value) (splitList " " "true t 1 yes y on false f 0 no n off")) }}true or false{{ end }}

{{- else if eq .flag "log-format" }}
  {{- if not (has (lower $value) (list "" "text" "json")) }}text or json{{ end }}

{{- else if eq .flag "log-level" }}
  {{- $directive := `\s*([\w:-]+=)?(?i:off|error|warn|info|debug|trace)\s*` }}
  {{- if not (regexMatch (printf "^(%s(,%s)*)?$" $directive $directive) $value) }}off, error, warn, info, debug or trace, then any ,target=level{{ end }}

{{- else if eq .flag "openyurt-namespace" }}
  {{- if not (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` $value) }}the name of a namespace{{ end }}

{{- else if eq .flag "shoot-agent-image" }}
  {{- if not (regexMatch `^[\w./:@\[\]-]*$` $value) }}the name of an image{{ end }}

{{- else if eq .flag "shoot-placement-strategy" }}
  {{- if not (has $value (list "SameRegion" "MinimalDistance")) }}SameRegion or MinimalDistance{{ end }}

{{- else if eq .flag "shoot-versions" }}
  {{- $release := `^\s*1\.(3[3-9]|[4-9]\d)\.(0|[1-9]\d?)\s+etcd=[\w.-]+\s+coredns=[\w.-]+\s+konnectivity=[\w.-]+\s*$` }}
  {{- $fits := not (empty $items) }}
  {{- $minors := list }}
  {{- range $items }}
    {{- $minor := regexFind `\.\d+` . }}
    {{- $fits = and $fits (regexMatch $release .) (not (has $minor $minors)) }}
    {{- $minors = append $minors $minor }}
  {{- end }}
  {{- if not $fits }}minor versions from 1.33 up, each once, in the form 1.35.2 etcd=TAG coredns=TAG konnectivity=TAG{{ end }}

{{- else if eq .flag "status-trace-url" }}
  {{- if not (regexMatch `^(https?://.*\{id\}.*)?$` $value) }}an http or https URL with {id} in it{{ end }}

{{- else if eq .flag "status-bind-address" }}
  {{- $port := splitList ":" $value | last | float64 }}
  {{- $isAddress := regexMatch `^(0|(localhost|\d+\.\d+\.\d+\.\d+|\[[[:xdigit:]:.%]+\])?:\+?\d+)$` $value }}
  {{- if not (and $isAddress (le $port 65535.0)) }}an address such as 127.0.0.1:8082, or 0 for off{{ end }}

{{- else if eq .flag "establishing-api-servers" }}
  {{- $fits := true }}
  {{- range $items }}
    {{- $fits = and $fits (regexMatch `^(?i:https)://([^\s/@?:\[]+|\[[^\]]+\])(:\d+)?(/[^\s@?]*)?$` (trim .)) }}
  {{- end }}
  {{- if not $fits }}URLs of the form https://host:port{{ end }}
{{- end }}
{{- end }}

{{/* Fails unless the three durations of leader election fit together. The context is the settings, as text. */}}
{{- define "troupe.checkElection" -}}
{{- $lease := get . "leader-elect-lease-duration" | default "15s" | trim | include "troupe.nanoseconds" | int64 }}
{{- $renew := get . "leader-elect-renew-deadline" | default "10s" | trim | include "troupe.nanoseconds" | int64 }}
{{- $retry := get . "leader-elect-retry-period" | default "2s" | trim | include "troupe.nanoseconds" | int64 }}
{{- if not (and (ge $lease 1000000000) (gt $lease $renew)) }}
  {{- fail "settings.leader-elect-lease-duration must be at least 1s, and longer than settings.leader-elect-renew-deadline. Their defaults are 15s and 10s" }}
{{- else if not (and (gt $retry 0) (gt (mul $renew 5) (mul $retry 6))) }}
  {{- fail "settings.leader-elect-retry-period must be above zero, and settings.leader-elect-renew-deadline more than 1.2 times as long. Their defaults are 2s and 10s" }}
{{- end }}
{{- end }}
