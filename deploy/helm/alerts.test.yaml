# For `promtool test rules`. rules.yaml is what the chart renders for the release troupe in troupe-system.
rule_files: [rules.yaml]
tests:
  - name: a healthy release with one handover is silent, whatever its neighbours do
    interval: 1m
    input_series:
      - {series: 'up{namespace="troupe-system",job="troupe",pod="a"}', values: 1x20 0x2 1x20}
      - {series: 'up{namespace="troupe-system",job="troupe",pod="b"}', values: 1x45}
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="a"}', values: 1x20 0x24}
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="b"}', values: 0x21 1x23}
      - {series: 'troupe_actor_degraded{namespace="troupe-system",job="troupe",actor="shoot"}', values: 0x45}
      - {series: 'controller_runtime_reconcile_panics_total{namespace="troupe-system",job="troupe",controller="shoot"}', values: 1x45}
      - {series: 'controller_runtime_reconcile_errors_total{namespace="troupe-system",job="troupe",controller="shoot"}', values: 0+1x45}
      - {series: 'controller_runtime_reconcile_total{namespace="troupe-system",job="troupe",controller="shoot"}', values: 0+10x45}
      - {series: 'workqueue_depth{namespace="troupe-system",job="troupe",controller="shoot"}', values: 0x20 2000x3 5x20}
      - {series: 'rest_client_requests_total{namespace="troupe-system",job="troupe",code="409"}', values: 0+1x45}
      - {series: 'rest_client_requests_total{namespace="troupe-system",job="troupe",code="401"}', values: 0x9 1x35}
      - {series: 'troupe_unreadable_objects{namespace="troupe-system",job="troupe",resource="nodes"}', values: 0x45}
      - {series: 'troupe_shoot_backups{namespace="troupe-system",job="troupe",healthy="true",reason="Fresh"}', values: 9x45}
      - {series: 'troupe_shoot_backups{namespace="troupe-system",job="troupe",healthy="false",reason="BackupFailed"}', values: 0x9 1x20 0x14}
      - {series: 'troupe_shoot_updates{namespace="troupe-system",job="troupe",healthy="true",reason="WaitingForWindow"}', values: 9x45}
      - {series: 'troupe_shoot_updates{namespace="troupe-system",job="troupe",healthy="false",reason="RepairFailed"}', values: 1x45}
      - {series: 'troupe_actor_degraded{namespace="troupe-system",job="other",actor="shoot"}', values: 1x45}
      - {series: 'workqueue_depth{namespace="other",job="troupe",controller="shoot"}', values: 2000x45}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: []}

  - name: a release that is not scraped has no leader
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{namespace="other",job="troupe"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, severity, namespace, release) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TroupeNoLeader",severity="critical",namespace="troupe-system",release="troupe"}', value: 1}

  - name: a standby alone is no leader, and is a replica short
    interval: 1m
    input_series:
      - {series: 'up{namespace="troupe-system",job="troupe",pod="a"}', values: 0x20}
      - {series: 'up{namespace="troupe-system",job="troupe",pod="b"}', values: 1x20}
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="b"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TroupeNoLeader"}', value: 1}
          - {labels: '{alertname="TroupeReplicaMissing"}', value: 1}

  - name: backups that stay behind and an update that fails have their alerts
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="a"}', values: 1x35}
      - {series: 'troupe_shoot_backups{namespace="troupe-system",job="troupe",healthy="false",reason="Overdue"}', values: 1x35}
      - {series: 'troupe_shoot_backups{namespace="troupe-system",job="troupe",healthy="false",reason="NoBackupYet"}', values: 0x35}
      - {series: 'troupe_shoot_updates{namespace="troupe-system",job="troupe",healthy="false",reason="UpdateFailed"}', values: 1x35}
      - {series: 'troupe_shoot_updates{namespace="troupe-system",job="troupe",healthy="true",reason="Halted"}', values: 8x35}
    promql_expr_test:
      - expr: count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TroupeShootBackupStale",reason="Overdue"}', value: 1}
          - {labels: '{alertname="TroupeShootUpdatesHalted",reason="UpdateFailed"}', value: 1}

  - name: every other fault has its alert
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="a"}', values: 1x15 0 1 0 1 0}
      - {series: 'leader_election_master_status{namespace="troupe-system",job="troupe",pod="b"}', values: 0x15 1 0 1 0 1}
      - {series: 'troupe_actor_degraded{namespace="troupe-system",job="troupe",actor="shoot"}', values: 1x20}
      - {series: 'controller_runtime_reconcile_panics_total{namespace="troupe-system",job="troupe",controller="seed"}', values: 0x15 1x4}
      - {series: 'controller_runtime_reconcile_errors_total{namespace="troupe-system",job="troupe",controller="shoot"}', values: 0+8x20}
      - {series: 'controller_runtime_reconcile_total{namespace="troupe-system",job="troupe",controller="shoot"}', values: 0+10x20}
      - {series: 'troupe_contested_keys{namespace="troupe-system",job="troupe",controller="nodepool"}', values: 1x20}
      - {series: 'workqueue_depth{namespace="troupe-system",job="troupe",controller="nodepool"}', values: 200x20}
      - {series: 'rest_client_requests_total{namespace="troupe-system",job="troupe",code="403"}', values: 0+1x20}
      - {series: 'troupe_unreadable_objects{namespace="troupe-system",job="troupe",resource="nodes"}', values: 1x20}
      - {series: 'troupe_fleet_stalled{namespace="troupe-system",job="troupe",kind="YurtAppSet",fleet="shops/till"}', values: 1x20}
      - {series: 'troupe_fleet_pools{namespace="troupe-system",job="troupe",kind="YurtAppSet",fleet="shops/till",state="unavailable"}', values: 2x20}
      - {series: 'troupe_fleet_pools{namespace="troupe-system",job="troupe",kind="YurtAppSet",fleet="shops/scales",state="selected"}', values: 9x20}
      - {series: 'troupe_shoots{namespace="troupe-system",job="troupe",healthy="false",reason="KeysLost"}', values: 1x20}
      - {series: 'troupe_shoots{namespace="troupe-system",job="troupe",healthy="false",reason="EtcdFull"}', values: 1x20}
      - {series: 'troupe_shoots{namespace="troupe-system",job="troupe",healthy="false",reason="Unhealthy"}', values: 0x20}
      - {series: 'troupe_shoots{namespace="troupe-system",job="troupe",healthy="true",reason="Running"}', values: 9x20}
      - {series: 'troupe_seeds{namespace="troupe-system",job="troupe",healthy="false",reason="Unreachable"}', values: 1x20}
      - {series: 'troupe_seeds{namespace="troupe-system",job="troupe",healthy="true",reason="Healthy"}', values: 2x20}
    promql_expr_test:
      - expr: count by (alertname, actor, controller, resource, fleet, reason) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TroupeLeaderFlapping"}', value: 1}
          - {labels: '{alertname="TroupeActorDegraded",actor="shoot"}', value: 1}
          - {labels: '{alertname="TroupeReconcilePanicked",controller="seed"}', value: 1}
          - {labels: '{alertname="TroupeReconcilesFailing",controller="shoot"}', value: 1}
          - {labels: '{alertname="TroupeWritesContested",controller="nodepool"}', value: 1}
          - {labels: '{alertname="TroupeQueueBacklog",controller="nodepool"}', value: 1}
          - {labels: '{alertname="TroupeRequestsRefused"}', value: 1}
          - {labels: '{alertname="TroupeObjectsUnreadable",resource="nodes"}', value: 1}
          - {labels: '{alertname="TroupeRolloutStalled",fleet="shops/till"}', value: 1}
          - {labels: '{alertname="TroupePoolsUnavailable",fleet="shops/till"}', value: 1}
          - {labels: '{alertname="TroupeShootDataLost",reason="KeysLost"}', value: 1}
          - {labels: '{alertname="TroupeShootUnhealthy",reason="EtcdFull"}', value: 1}
          - {labels: '{alertname="TroupeSeedUnhealthy",reason="Unreachable"}', value: 1}
    alert_rule_test:
      - alertname: TroupeActorDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: troupe-system, release: troupe, actor: shoot}
            exp_annotations: {summary: "shoot keeps crashing. `troupe status` has its last panic."}
