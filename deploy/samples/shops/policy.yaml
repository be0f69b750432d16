# A release goes to the canaries, waits there for `troupe rollout promote`, and then goes north, and then to the rest.
apiVersion: core.troupe.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: shops
spec:
  waves:
    - name: canary
      nodepoolSelector:
        matchLabels: {ring: canary}
      promotion: Manual
    - name: north
      nodepoolSelector:
        matchLabels: {region: north}
      maxUnavailable: 2
  maxUnavailable: "10%"
  progressDeadline: 10m
  onFailure: Halt
  maxOffline: "10%"
  maxDeletions: "20%"
