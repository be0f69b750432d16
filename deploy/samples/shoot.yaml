# A cluster of your own, on the Seed of seed.yaml. Its kubeconfig appears in the Secret dev.kubeconfig.
apiVersion: core.troupe.dev/v1alpha1
kind: Shoot
metadata:
  name: dev
spec:
  region: local
  provider:
    type: local
