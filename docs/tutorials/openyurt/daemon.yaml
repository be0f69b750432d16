# A daemon as OpenYurt v1.6.1 stored it. It is from tests/fixtures/openyurt, whose README has the credit.
apiVersion: apps.openyurt.io/v1alpha1
kind: YurtAppDaemon
metadata:
  name: web
spec:
  nodepoolSelector:
    matchLabels:
      tier: edge
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  workloadTemplate:
    deploymentTemplate:
      metadata:
        annotations:
          example.com/note: a<b&c
        creationTimestamp: null
        labels:
          app: web
      spec:
        replicas: 2
        selector:
          matchLabels:
            app: web
        strategy: {}
        template:
          metadata:
            creationTimestamp: null
            labels:
              app: web
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: kubernetes.io/arch
                      operator: In
                      values:
                      - arm64
            containers:
            - image: nginx:1.26
              imagePullPolicy: Always
              name: main
              ports:
              - containerPort: 80
                protocol: TCP
              resources:
                requests:
                  cpu: 500m
                  memory: 1Gi
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
            dnsPolicy: ClusterFirst
            nodeSelector:
              disk: ssd
            restartPolicy: Always
            schedulerName: default-scheduler
            securityContext: {}
            terminationGracePeriodSeconds: 30
            tolerations:
            - key: own
              operator: Exists
