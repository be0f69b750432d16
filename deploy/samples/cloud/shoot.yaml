# A Shoot with most settings, for the Seed of seed.yaml. It sleeps at night and at the weekend.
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
    highAvailability: # The Seed needs three zones.
      failureTolerance:
        type: zone
    etcd:
      volumeSize: 30Gi
  backup:
    schedule: "0 */4 * * *" # In UTC.
    keep: 30
  # To rebuild a deleted Shoot from its backups, create this one with the old status.clusterIdentity:
  #   restoreFrom: {clusterIdentity: 6f1c1b6e-0c0a-4a43-9d0e-3a2f5d1c7b90, backup: latest}
  maintenance: # When Troupe may renew certificates, defragment etcd, and roll out changes of the Seed.
    timeWindow:
      begin: "180000+0100"
      end: "190000+0100"
  networking:
    services: 172.20.0.0/16
    pods: 172.24.0.0/14
  hibernation:
    schedules:
      - start: "0 20 * * 1-5"
        end: "0 7 * * 1-5"
        location: Europe/Berlin
