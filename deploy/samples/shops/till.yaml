# The till in every shop, each with its own store id and its region's registry. It needs the controller yurtappset.
apiVersion: apps.openyurt.io/v1beta1
kind: YurtAppSet
metadata:
  name: till
  annotations:
    troupe.dev/rollout-policy: shops
spec:
  nodepoolSelector:
    matchLabels: {format: shop}
  workload:
    workloadTemplate:
      deploymentTemplate:
        spec:
          replicas: 1
          selector:
            matchLabels: {app: till}
          template:
            metadata:
              labels: {app: till}
            spec:
              containers:
                - name: till
                  image: till # The first tweak replaces it.
    workloadTweaks:
      - nodepoolSelector: {} # Every pool.
        tweaks:
          containerImages:
            - name: till
              targetImage: "{{nodepool.labels.region}}.registry.example.com/till:1.0"
          patches:
            - operation: add
              path: /spec/template/spec/containers/0/env
              value:
                - {name: STORE_ID, value: "{{nodepool.values.store-id}}"}
      - nodepoolSelector:
          matchLabels: {size: large}
        tweaks:
          replicas: 3
