# A node for each shop, for `troupe demo` alone. In a real cluster, the kubelets register their own.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: shop-01, labels: {apps.openyurt.io/nodepool: shop-01}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-02, labels: {apps.openyurt.io/nodepool: shop-02}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-03, labels: {apps.openyurt.io/nodepool: shop-03}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-04, labels: {apps.openyurt.io/nodepool: shop-04}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-05, labels: {apps.openyurt.io/nodepool: shop-05}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-06, labels: {apps.openyurt.io/nodepool: shop-06}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-07, labels: {apps.openyurt.io/nodepool: shop-07}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-08, labels: {apps.openyurt.io/nodepool: shop-08}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-09, labels: {apps.openyurt.io/nodepool: shop-09}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-10, labels: {apps.openyurt.io/nodepool: shop-10}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-11, labels: {apps.openyurt.io/nodepool: shop-11}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-12, labels: {apps.openyurt.io/nodepool: shop-12}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-13, labels: {apps.openyurt.io/nodepool: shop-13}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-14, labels: {apps.openyurt.io/nodepool: shop-14}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-15, labels: {apps.openyurt.io/nodepool: shop-15}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-16, labels: {apps.openyurt.io/nodepool: shop-16}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-17, labels: {apps.openyurt.io/nodepool: shop-17}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-18, labels: {apps.openyurt.io/nodepool: shop-18}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-19, labels: {apps.openyurt.io/nodepool: shop-19}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-20, labels: {apps.openyurt.io/nodepool: shop-20}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-21, labels: {apps.openyurt.io/nodepool: shop-21}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-22, labels: {apps.openyurt.io/nodepool: shop-22}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-23, labels: {apps.openyurt.io/nodepool: shop-23}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-24, labels: {apps.openyurt.io/nodepool: shop-24}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-25, labels: {apps.openyurt.io/nodepool: shop-25}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-26, labels: {apps.openyurt.io/nodepool: shop-26}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-27, labels: {apps.openyurt.io/nodepool: shop-27}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-28, labels: {apps.openyurt.io/nodepool: shop-28}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-29, labels: {apps.openyurt.io/nodepool: shop-29}}}
  - {apiVersion: v1, kind: Node, metadata: {name: shop-30, labels: {apps.openyurt.io/nodepool: shop-30}}}
