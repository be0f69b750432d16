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
  # To survive the loss of a node, on a Seed that has three:
  #   controlPlane: {highAvailability: {failureTolerance: {type: node}}}
  # For hourly backups in place of daily ones, on a Seed that has a bucket:
  #   backup: {schedule: "0 * * * *", keep: 48}
  # To have Troupe's own maintenance begin only at night:
  #   maintenance: {timeWindow: {begin: "220000+0100", end: "040000+0100"}}
