# The cluster that Troupe runs in, as a Seed.
apiVersion: core.troupe.dev/v1alpha1
kind: Seed
metadata:
  name: local
spec:
  provider:
    type: local
    region: local
