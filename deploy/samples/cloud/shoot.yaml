# A Shoot with every setting, for the Seed of seed.yaml. It sleeps at night and at the weekend.
apiVersion: core.troupe.dev/v1alpha1
kind: Shoot
metadata:
  name: staging
spec:
  region: eu-west-1
  provider:
    type: aws
  purpose: development
  seedSelector:
    matchLabels:
      tier: gold
  tolerations:
    - key: example.com/reserved
  kubernetes:
    version: "1.33"
    kubeAPIServer:
      featureGates:
        WatchList: true
      certSANs: [api.staging.example.com]
      structuredAuthentication:
        configMapName: staging-login
      auditConfig:
        auditPolicy:
          configMapRef:
            name: staging-audit
    kubeControllerManager:
      featureGates:
        WatchListClient: true
    kubeScheduler:
      featureGates:
        WatchListClient: true
    kubeProxy:
      enabled: true
      mode: IPTables
  systemComponents:
    coreDNS:
      enabled: true
    konnectivity:
      enabled: true
  dns:
    domain: staging.clusters.example.com
  access:
    - {name: support, clusterRole: view}
    - {name: ci, clusterRole: edit, namespaces: [shop]}
  controlPlane:
    resources:
      kubeAPIServer:
        requests: {cpu: 1, memory: 2Gi}
        limits: {memory: 4Gi}
  networking:
    services: 172.20.0.0/16
    pods: 172.24.0.0/14
  hibernation:
    schedules:
      - start: "0 20 * * 1-5"
        end: "0 7 * * 1-5"
        location: Europe/Berlin
