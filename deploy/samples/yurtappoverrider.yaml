# Changes the workloads of the daemon "till", pool by pool. Every entry that matches applies, in order.
apiVersion: apps.openyurt.io/v1alpha1
kind: YurtAppOverrider
metadata:
  name: till
subject:
  apiVersion: apps.openyurt.io/v1alpha1
  kind: YurtAppDaemon
  name: till
entries:
  - pools: ["*"] # Add "-name" to leave a pool out.
    patches:
      - operation: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: SITE
            value: "{{nodepool}}"
  - pools: [harbour]
    items:
      - replicas: 3
