# Two edge sites and a cloud pool, with one node each.
apiVersion: v1
kind: List
items:
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: beijing, labels: {tier: edge}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: hangzhou, labels: {tier: edge}}
    spec: {type: Edge, taints: [{key: edge, value: hz, effect: NoSchedule}]}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: cloud}
    spec: {type: Cloud}
  - apiVersion: v1
    kind: Node
    metadata: {name: bj-1, labels: {apps.openyurt.io/nodepool: beijing, disk: ssd, kubernetes.io/arch: arm64}}
  - apiVersion: v1
    kind: Node
    metadata: {name: hz-1, labels: {apps.openyurt.io/nodepool: hangzhou, disk: ssd, kubernetes.io/arch: arm64}}
  - apiVersion: v1
    kind: Node
    metadata: {name: cloud-1, labels: {apps.openyurt.io/nodepool: cloud}}
