# Jaeger 2, keeping its last 20,000 traces in memory. It has no login, so it is for trying things out.
#   kubectl -n troupe-system apply -f deploy/jaeger.yaml
#   helm -n troupe-system upgrade troupe deploy/helm/troupe --reuse-values --set otlp.endpoint=http://jaeger:4318
#   kubectl -n troupe-system port-forward deployment/jaeger 16686
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jaeger
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jaeger
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jaeger
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: jaeger
          image: cr.jaegertracing.io/jaegertracing/jaeger:2.21.0
          args: [--config=/etc/jaeger/config.yaml]
          ports:
            - name: otlp-http
              containerPort: 4318
            - name: ui
              containerPort: 16686
          readinessProbe:
            tcpSocket:
              port: otlp-http
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/jaeger
      volumes:
        - name: config
          configMap:
            name: jaeger
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jaeger
data:
  config.yaml: |
    receivers:
      otlp:
        protocols:
          http:
            endpoint: 0.0.0.0:4318
    processors:
      batch: {}
    exporters:
      jaeger_storage_exporter:
        trace_storage: recent
    extensions:
      jaeger_storage:
        backends:
          recent:
            memory:
              max_traces: 20000
      jaeger_query:
        storage:
          traces: recent
    service:
      extensions: [jaeger_storage, jaeger_query]
      pipelines:
        traces:
          receivers: [otlp]
          processors: [batch]
          exporters: [jaeger_storage_exporter]
---
apiVersion: v1
kind: Service
metadata:
  name: jaeger
spec:
  selector:
    app.kubernetes.io/name: jaeger
  ports:
    - name: otlp-http
      port: 4318
    - name: ui
      port: 16686
