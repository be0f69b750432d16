{{- /* A CRD's own rules do not run on a deletion. */}}
{{- define "troupe.deletionPolicy" }}
{{- $name := print (include "troupe.name" .root) "-" .resource "-deletion" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "troupe.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ .group }}]
        apiVersions: ["*"]
        resources: [{{ .resource }}]
        operations: [DELETE]
  validations:
    - expression: >-
        has(oldObject.metadata.deletionTimestamp) ||
        {{ .allowedIf }}
      reason: Forbidden
      message: >-
        {{ .otherwise }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "troupe.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{- if include "troupe.hasPolicies" . }}
{{- if .Values.controllers.nodepool.enabled }}
{{- include "troupe.deletionPolicy" (dict
  "root" . "group" "apps.openyurt.io" "resource" "nodepools"
  "allowedIf" "size(oldObject.?status.?nodes.orValue([])) == 0"
  "otherwise" "the pool has nodes; first change or remove their labels apps.openyurt.io/nodepool and apps.openyurt.io/desired-nodepool"
) }}
{{- end }}
{{- if .Values.controllers.shoot.enabled }}
{{- include "troupe.deletionPolicy" (dict
  "root" . "group" "core.troupe.dev" "resource" "shoots"
  "allowedIf" "oldObject.metadata.?annotations[?'confirmation.troupe.dev/deletion'].orValue('') == 'true'"
  "otherwise" "deleting a Shoot destroys its data; to confirm, annotate it with confirmation.troupe.dev/deletion=true"
) }}
{{- end }}
{{- end }}
