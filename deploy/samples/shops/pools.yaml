# Thirty shops in three regions.
apiVersion: v1
kind: List
items:
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-01, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0401"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-02, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0402"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-03, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0403"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-04, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0404"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-05, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0405"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-06, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0406"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-07, labels: {format: shop, region: north, ring: canary}, annotations: {values.troupe.dev/store-id: "0407"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-08, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0408"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-09, labels: {format: shop, region: north}, annotations: {values.troupe.dev/store-id: "0409"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-10, labels: {format: shop, region: north, size: large}, annotations: {values.troupe.dev/store-id: "0410"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-11, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0411"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-12, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0412"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-13, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0413"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-14, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0414"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-15, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0415"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-16, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0416"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-17, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0417"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-18, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0418"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-19, labels: {format: shop, region: south}, annotations: {values.troupe.dev/store-id: "0419"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-20, labels: {format: shop, region: south, size: large}, annotations: {values.troupe.dev/store-id: "0420"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-21, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0421"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-22, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0422"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-23, labels: {format: shop, region: west, ring: canary}, annotations: {values.troupe.dev/store-id: "0423"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-24, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0424"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-25, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0425"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-26, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0426"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-27, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0427"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-28, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0428"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-29, labels: {format: shop, region: west}, annotations: {values.troupe.dev/store-id: "0429"}}
    spec: {type: Edge}
  - apiVersion: apps.openyurt.io/v1beta1
    kind: NodePool
    metadata: {name: shop-30, labels: {format: shop, region: west, size: large}, annotations: {values.troupe.dev/store-id: "0430"}}
    spec: {type: Edge}
