# Another cluster as a Seed. First store its kubeconfig:
#   kubectl -n garden create secret generic seed-eu-1 --from-file=kubeconfig=eu-1.yaml
apiVersion: core.troupe.dev/v1alpha1
kind: Seed
metadata:
  name: eu-1
  labels:
    tier: gold
spec:
  provider:
    type: aws
    region: eu-west-1
  secretRef:
    namespace: garden
    name: seed-eu-1
  capacity:
    shoots: 100
  taints:
    - key: example.com/reserved
  exposure:
    type: LoadBalancer
  settings:
    loadBalancerServices:
      class: service.k8s.aws/nlb
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internal
      sourceRanges: [10.0.0.0/8]
  networks:
    allowCIDRs: [10.0.0.0/8]
    blockCIDRs: [10.240.0.0/16]
  volume:
    storageClassName: gp3
    minimumSize: 20Gi
    maximumSize: 50Gi # What a Shoot may ask for.
  backup: # The Secret has the keys accessKeyID, secretAccessKey and encryptionKey.
    provider: s3
    region: eu-west-1
    providerConfig:
      bucket: example-shoots
    credentialsRef:
      namespace: garden
      name: backups
    keepDeletedDays: 60
  maintenance:
    maxConcurrentShoots: 5 # How many Shoots a change of this Seed restarts at a time.
  imageRepository: mirror.example.com/k8s
  imagePullSecrets:
    - namespace: garden
      name: mirror
  dns:
    allowedSuffixes: [clusters.example.com]
  controlPlanes:
    nodeSelector:
      example.com/pool: control-planes
    tolerations:
      - {key: example.com/control-planes, operator: Exists}
    priorityClassName: control-planes
    resources:
      max: {cpu: 4, memory: 8Gi}
