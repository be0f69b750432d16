# Stand-ins for OpenYurt's manager and its webhook for Deployments. They do nothing, but Troupe takes them for the real ones.
apiVersion: apps/v1
kind: Deployment
metadata: {name: yurt-manager, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: yurt-manager}
  template:
    metadata:
      # The demo simulates the Pods that have a pool's name.
      labels: {app: yurt-manager, apps.openyurt.io/pool-name: cloud}
    spec:
      nodeSelector: {apps.openyurt.io/nodepool: cloud}
      containers:
        - name: yurt-manager
          image: openyurt/yurt-manager:v1.6.1
          args: ["--controllers=*"]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: yurt-manager-mutating-webhook-configuration}
webhooks:
  # It has no rules, so it is never called.
  - name: mutate.apps.v1.deployment
    clientConfig:
      service: {name: yurt-manager-webhook-service, namespace: kube-system, path: /mutate-apps-v1-deployment}
    admissionReviewVersions: [v1]
    sideEffects: None
