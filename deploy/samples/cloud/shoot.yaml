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
  networking:
    services: 172.20.0.0/16
    pods: 172.24.0.0/14
  hibernation:
    schedules:
      - start: "0 20 * * 1-5"
        end: "0 7 * * 1-5"
        location: Europe/Berlin
