# Takes over OpenYurt's daemons and its pools. First follow docs/leaving-openyurt.md, and stop yurt-manager altogether.
# While OpenYurt is to go on managing the pools, use the default values instead.
controllers:
  yurtappdaemon:
    enabled: true
  nodepool:
    enabled: true
    takeOver: true

# An edge node's link to the API server is a poor one to hold a Lease over.
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - key: openyurt.io/is-edge-worker
              operator: NotIn
              values: ["true"]
