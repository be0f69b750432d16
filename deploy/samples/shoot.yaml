# A cluster of your own, on the Seed of seed.yaml. Its kubeconfig appears in the Secret dev.kubeconfig.
apiVersion: core.troupe.dev/v1alpha1
kind: Shoot
metadata:
  name: dev
spec:
  region: local
  provider:
    type: local
  # What it needs in order to run workloads, once nodes have joined and have a network plugin.
  kubernetes:
    kubeProxy:
      enabled: true
      mode: NFTables
  systemComponents:
    coreDNS:
      enabled: true
    konnectivity:
      enabled: true
