apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "troupe.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "troupe.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- include "troupe.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "troupe.name" . }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- if get $.Values $field }}
      {{- pick $.Values $field | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "troupe.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: troupe
          image: {{ include "troupe.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --controllers={{ include "troupe.controllers" . }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            - --install-crds={{ .Values.installCRDs }}
            - --leader-elect=true
            - --leader-elect-resource-name={{ include "troupe.name" . }}
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            - --metrics-bind-address=:8080
            {{- if (.Values.metrics).secure }}
            - --metrics-secure=true
            {{- end }}
            {{- if (.Values.metrics).certSecret }}
            - --metrics-cert-dir=/etc/troupe/metrics
            {{- end }}
            - --health-probe-bind-address=:8081
            {{- if and .Values.controllers.shoot.enabled (kindIs "invalid" (index (.Values.settings | default dict) "shoot-agent-image")) }}
            - {{ print "--shoot-agent-image=" (include "troupe.image" .) | toJson }}
            {{- end }}
            {{- range $flag, $value := .Values.settings }}
            {{- if not (kindIs "invalid" $value) }}
            - {{ print "--" $flag "=" (include "troupe.setting" $value) | toJson }}
            {{- end }}
            {{- end }}
          {{- if or .Values.otlp.endpoint .Values.extraEnv }}
          env:
            {{- with .Values.otlp.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with (.Values.metrics).certSecret }}
          volumeMounts:
            - name: metrics-certificate
              mountPath: /etc/troupe/metrics
              readOnly: true
      volumes:
        - name: metrics-certificate
          secret:
            secretName: {{ quote . }}
      {{- end }}
