{{- /* Kubernetes gives this priority only to the accounts of kube-system. After --reuse-values the value may be absent. */}}
{{- if dig "enabled" true (.Values.flowSchema | default dict) -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "troupe.name" . }}-leader-election
  labels:
    {{- include "troupe.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 200
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "troupe.name" . }}
            namespace: {{ quote .Release.Namespace }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: [create, get, list, update, watch]
{{- end }}
