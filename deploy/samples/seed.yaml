# The cluster that Troupe runs in, as a Seed.
apiVersion: core.troupe.dev/v1alpha1
kind: Seed
metadata:
  name: local
spec:
  provider:
    type: local
    region: local
  # Its Shoots are reached only from within this cluster. For nodes and users outside it, add one of these:
  #   exposure: {type: LoadBalancer}
  #   exposure: {type: NodePort, address: <the address of a node>}
  #
  # To back its Shoots up, give it a bucket. docs/shoot-backups.md shows how to make the Secret.
  #   backup:
  #     provider: s3
  #     region: eu-west-1
  #     providerConfig: {bucket: shoots, endpoint: "https://s3.example.com"}
  #     credentialsRef: {namespace: troupe-system, name: backups}
