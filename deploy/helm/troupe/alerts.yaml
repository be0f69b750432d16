# The chart puts the release's label matchers in place of SELECTOR, and its number of replicas in place of REPLICAS.
- alert: TroupeNoLeader
  expr: (max(leader_election_master_status{SELECTOR}) or vector(0)) == 0 and vector(REPLICAS) > 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: No replica leads, or none is scraped. Nothing is reconciled without a leader.
- alert: TroupeReplicaMissing
  expr: sum(up{SELECTOR}) < REPLICAS
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: A replica is down, so a standby may be lacking.
- alert: TroupeLeaderFlapping
  expr: sum(changes(leader_election_master_status{SELECTOR}[15m])) > 6
  labels: {severity: warning}
  annotations:
    summary: The leader keeps changing. The API server is slow, or the Pods are starved of CPU.
- alert: TroupeActorDegraded
  expr: max by (actor) (troupe_actor_degraded{SELECTOR}) == 1
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.actor }} keeps crashing. `troupe status` has its last panic."
- alert: TroupeReconcilePanicked
  expr: sum by (controller) (increase(controller_runtime_reconcile_panics_total{SELECTOR}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: "A reconcile of {{ $labels.controller }} panicked, which is a bug. `troupe status` names the object."
- alert: TroupeReconcilesFailing
  expr: >-
    sum by (controller) (rate(controller_runtime_reconcile_errors_total{SELECTOR}[10m]))
    / sum by (controller) (rate(controller_runtime_reconcile_total{SELECTOR}[10m])) > 0.5
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Most reconciles of {{ $labels.controller }} fail. `troupe status` has the errors."
- alert: TroupeWritesContested
  expr: max by (controller) (troupe_contested_keys{SELECTOR}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Something keeps undoing a write of {{ $labels.controller }}. `troupe status contested` names the object."
- alert: TroupeQueueBacklog
  expr: sum by (controller) (workqueue_depth{SELECTOR}) > 100
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.controller }} does not keep up. Raise its concurrency, or look for slow requests."
- alert: TroupeRequestsRefused
  expr: sum(rate(rest_client_requests_total{SELECTOR,code=~"401|403"}[10m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: An API server keeps answering 401 or 403. Check the roles, quotas and the Seeds' credentials.
- alert: TroupeObjectsUnreadable
  expr: max by (resource) (troupe_unreadable_objects{SELECTOR}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Some {{ $labels.resource }} do not decode. The log names the object and the field."
- alert: TroupeRolloutStalled
  expr: max by (kind, fleet) (troupe_fleet_stalled{SELECTOR}) == 1
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "The {{ $labels.kind }} {{ $labels.fleet }} does not get on by itself. `troupe rollout status` says why."
- alert: TroupePoolsUnavailable
  expr: max by (kind, fleet) (troupe_fleet_pools{SELECTOR,state="unavailable"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "The {{ $labels.kind }} {{ $labels.fleet }} is down in some pools. `troupe rollout status` has each cause."
- alert: TroupeShootDataLost
  expr: max by (reason) (troupe_shoots{SELECTOR,reason=~"(Keys|Volume|Data|Namespace|Quorum)Lost|VolumeInPeril"}) > 0
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: "A Shoot reports {{ $labels.reason }}. `kubectl get shoots -A -o wide` names it, and what to restore."
- alert: TroupeShootUnhealthy
  expr: max by (reason) (troupe_shoots{SELECTOR,healthy="false",reason!~"(Keys|Volume|Data|Namespace|Quorum)Lost|VolumeInPeril"}) > 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "A Shoot reports {{ $labels.reason }}. `kubectl get shoots -A -o wide` names it, and the cause."
- alert: TroupeShootBackupStale
  expr: max by (reason) (troupe_shoot_backups{SELECTOR,healthy="false"}) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "A Shoot's backups report {{ $labels.reason }}. Its condition BackupReady has the cause."
- alert: TroupeShootUpdatesHalted
  expr: max by (reason) (troupe_shoot_updates{SELECTOR,reason="UpdateFailed"}) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: "A Shoot failed with a change of its Seed or of Troupe. The Seed's condition UpdatesHalted names it."
- alert: TroupeSeedUnhealthy
  expr: max by (reason) (troupe_seeds{SELECTOR,healthy="false"}) > 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "A Seed reports {{ $labels.reason }}, so its Shoots are not looked after. `kubectl get seeds -o wide` says why."
