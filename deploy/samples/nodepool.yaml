# The nodes at one site. A node joins by its label:
#   kubectl label node NAME apps.openyurt.io/desired-nodepool=harbour
apiVersion: apps.openyurt.io/v1beta1
kind: NodePool
metadata:
  name: harbour
  labels: # Daemons select pools by these.
    tier: shop
spec:
  type: Edge
  # Troupe keeps these on every node of the pool.
  labels:
    example.com/site: harbour
  annotations:
    example.com/contact: night desk
  taints:
    - key: example.com/edge
      effect: NoSchedule
