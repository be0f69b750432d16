# One Deployment in every pool labelled tier=shop, pinned to the pool and tolerating its taints.
apiVersion: apps.openyurt.io/v1alpha1
kind: YurtAppDaemon
metadata:
  name: till
  annotations:
    # A change that restarts pods reaches a quarter of the pools at a time. Without this: all at once.
    troupe.dev/max-unavailable-pools: "25%"
spec:
  nodepoolSelector:
    matchLabels:
      tier: shop
  selector: # It must match both sets of labels below.
    matchLabels:
      app: till
  workloadTemplate:
    deploymentTemplate:
      metadata:
        labels:
          app: till
      spec:
        replicas: 2 # In each pool.
        template:
          metadata:
            labels:
              app: till
          spec:
            containers:
              - name: web
                image: nginx:1.27
                ports:
                  - containerPort: 80
