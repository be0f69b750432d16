image:
  # No image is published. Build one from the Dockerfile, and name your copy here.
  repository: troupe
  # Without it: the chart's appVersion.
  tag: ""
  # sha256:…, which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by with warm caches.
replicas: 2

# A controller that is off has no watch, CRD or right.
controllers:
  establishing:
    enabled: false
  nodepool:
    enabled: true
    # Manage the pools even under OpenYurt's CRD. Stop OpenYurt's own controller first.
    takeOver: false
  yurtappdaemon:
    enabled: true
  yurtappset:
    enabled: false
  seed:
    enabled: false
  shoot:
    enabled: false

# Watch only these namespaces, which must exist, and hold rights only there. Not with seed or shoot.
namespaces: []

# If false, Troupe may write no CRD, and you apply `troupe crds` yourself.
installCRDs: true

# Any other flags of `troupe run`, without their dashes:
#   log-level: debug
#   concurrency: {yurtappdaemon: 8}
settings: {}

otlp:
  # Where to send traces, by OTLP over HTTP, as in http://jaeger:4318. Without it, tracing is off.
  endpoint: ""

# More variables, in a container's own format: OTEL_TRACES_SAMPLER, say, or a header from a Secret.
extraEnv: []

rbac:
  # Let the holders of Kubernetes' view, edit and admin roles use the namespaced kinds.
  aggregate: true

admissionPolicies:
  # Refuse to delete a Shoot without confirmation, or a NodePool that has nodes. Needs Kubernetes 1.30.
  enabled: true

flowSchema:
  # Give the Lease's requests the API server's priority level leader-election, so that busy neighbours cannot delay them.
  enabled: true

# There is no limit, because memory follows the number of objects.
resources:
  requests:
    cpu: 10m
    memory: 32Mi

podDisruptionBudget:
  enabled: true

metrics:
  # Serve them over TLS, and only to tokens that may get /metrics, as the ClusterRole <name>-metrics-reader allows.
  secure: false
  # A Secret with tls.crt, tls.key and ca.crt for <name>.<namespace>.svc. Without it: a self-signed certificate.
  certSecret: ""

# This and the alerts need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  # Those by which your Prometheus selects ServiceMonitors.
  labels: {}

alerts:
  enabled: false
  # Those by which your Prometheus selects PrometheusRules.
  labels: {}
  # The label matchers for this release's series, as in job="troupe". Without it: the ServiceMonitor's.
  selector: ""

networkPolicy:
  enabled: false
  # Who may read the metrics. Nothing else is let in.
  metricsFrom:
    - namespaceSelector: {}
  # With any rule here, all other egress is refused. Allow DNS, the API server, the collector, and every Seed and Shoot.
  egress: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Without any, the replicas prefer different nodes.
topologySpreadConstraints: []

# Set runAsUser and runAsGroup to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
