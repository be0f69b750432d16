use serde_json::{Value, json};
use troupe_tests::Cluster;
use troupe_tests::kinds::DEPLOYMENT;

use super::*;

#[tokio::test]
async fn a_workload_that_is_deleted_or_edited_by_hand_is_repaired() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    fleet.create(fleet.daemon("web")).await;
    let first = fleet.wait_for_images(&[("a", "web:1")]).await.remove("a").unwrap();
    fleet.delete(DEPLOYMENT, name(&first)).await;
    fleet.wait_for(DEPLOYMENT, name(&first), |w| w["metadata"]["uid"] != first["metadata"]["uid"]).await;

    let env = json!([{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": [{"name": "A"}]}]);
    let edits = [
        image_patch("by-hand:1"),
        env,
        json!({"spec": {"replicas": 7}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": null}}),
        json!({"metadata": {"ownerReferences": null}}),
    ];
    let essence = |w: &Value| {
        json!([w["spec"], w["metadata"]["labels"], w["metadata"]["annotations"], w["metadata"]["ownerReferences"]])
    };
    for edit in edits {
        fleet.patch(DEPLOYMENT, name(&first), edit).await;
        fleet.wait_for(DEPLOYMENT, name(&first), |w| essence(w) == essence(&first)).await;
    }
}

#[tokio::test]
async fn an_autoscaler_a_rollout_restart_and_other_tools_labels_are_left_alone() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let mut daemon = fleet.daemon("web");
    template(&mut daemon)["spec"].as_object_mut().unwrap().remove("replicas");
    fleet.create(daemon).await;
    let first = fleet.wait_for_images(&[("a", "web:1")]).await.remove("a").unwrap();
    let restarted = json!({"kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z"});
    let by_others = json!({
        "metadata": {"labels": {"team": "x"}, "annotations": {"example.com/seen": "yes"}},
        "spec": {"replicas": 9, "template": {"metadata": {"annotations": restarted}}},
    });
    let edited = fleet.patch(DEPLOYMENT, name(&first), by_others).await;

    fleet.set("/metadata/labels/tier", "front").await;
    let relabelled = fleet.wait_for(DEPLOYMENT, name(&first), |w| w["metadata"]["labels"]["tier"] == "front").await;
    assert_eq!(relabelled["spec"], edited["spec"]);

    fleet.set_image("web:2").await;
    let rolled = fleet.wait_for_images(&[("a", "web:2")]).await.remove("a").unwrap();
    assert_eq!(rolled["spec"]["replicas"], 9);
    assert_eq!(pods(&rolled)["metadata"]["annotations"], restarted);
    assert_eq!(rolled["metadata"]["labels"]["team"], "x");
    assert_eq!(rolled["metadata"]["annotations"]["example.com/seen"], "yes");
}

/// A default that the controller does not foresee shows as a second write.
#[tokio::test]
async fn the_servers_defaults_are_not_taken_for_drift() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    let mut daemon = fleet.daemon("web");
    template(&mut daemon)["spec"]["template"]["spec"] = troupe_tests::Manifest::into_json(
        r#"
        hostNetwork: true
        hostPID: false
        serviceAccountName: web
        automountServiceAccountToken: false
        nodeSelector: {}
        initContainers: [{name: tagged, image: "a.example:5000/init:1"}, {name: untagged, image: "a.example:5000/init"}]
        containers:
        - name: main
          image: web:1
          args: [""]
          ports: [{containerPort: 80}]
          env:
          - {name: EMPTY, value: ""}
          - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          resources: {limits: {cpu: 1.5, memory: 0.5Gi}, requests: {}}
          livenessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}
          readinessProbe: {grpc: {port: 81}}
          lifecycle: {preStop: {httpGet: {port: 80}}}
          securityContext: {runAsUser: 0, privileged: false}
          volumeMounts: [{name: bare, mountPath: /bare, readOnly: false}]
        volumes:
        - {name: bare}
        - {name: sized, emptyDir: {sizeLimit: 2048Mi}}
        - {name: host, hostPath: {path: /srv}}
        - {name: secret, secret: {secretName: web}}
        - {name: config, configMap: {name: web}}
        - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: web}}]}}
        - {name: down, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
        - name: scratch
          ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
        "#,
    );
    fleet.create(daemon).await;
    fleet.wait_for_reason("Ready", "RollingOut").await;
    fleet.assert_settles(&manager).await;
    let writes = fleet.audit().await.by(manager.user()).writes();
    let stored = fleet.list(DEPLOYMENT).await;
    assert_eq!(pods(&writes.resource("deployments")[0].body), pods(&stored[0]));
    assert_eq!(writes.resource("deployments").len(), 1);
    assert_eq!(writes.resource("events").len(), 1, "no field is unknown: {writes:?}");
}

#[tokio::test]
async fn a_rival_who_keeps_undoing_a_repair_is_named_in_an_event() {
    let (fleet, _manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    fleet.create(fleet.daemon("web")).await;
    let workload = fleet.wait_for_images(&[("a", "web:1")]).await.remove("a").unwrap();
    let as_rival = format!("{}?fieldManager=rival", name(&workload));
    let rival = async {
        loop {
            fleet.wait_for_images(&[("a", "web:1")]).await;
            fleet.patch(DEPLOYMENT, &as_rival, image_patch("mine:1")).await;
        }
    };
    let names_it = |event: &Value| event["reason"] == "WriteContested" && text(&event["message"]).contains("rival");
    tokio::select! {
        _ = fleet.wait_for_list(EVENT, |events| events.iter().any(names_it)) => {}
        _ = rival => unreachable!("the rival never gives up"),
    }
}
