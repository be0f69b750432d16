//! A pod template means in a daemon what it means in a Deployment.

use troupe_tests::Manifest;

use super::*;

/// As charts render them when a value is unset. The daemon's own default for an absent pull policy is another matter.
const RENDERED: &[&str] = &[
    r#"spec: {containers: [{name: main, image: "web:1", imagePullPolicy: ""}, {name: b, image: b, imagePullPolicy: ""}]}"#,
    r#"spec:
      restartPolicy: ""
      dnsPolicy: ""
      schedulerName: ""
      priorityClassName: ""
      serviceAccountName: ""
      initContainers: [{name: init, image: "init:1", imagePullPolicy: "", restartPolicy: Always}]
      containers:
      - {name: main, image: "web:1", imagePullPolicy: Never, terminationMessagePolicy: "", workingDir: "",
         ports: [{containerPort: 80, protocol: "", name: "", hostPort: 0}]}"#,
    r#"spec:
      {securityContext: null, affinity: null, tolerations: null, nodeSelector: null, volumes: null, initContainers: null,
       imagePullSecrets: null, activeDeadlineSeconds: null, terminationGracePeriodSeconds: null, restartPolicy: null,
       containers: [{name: main, image: "web:1", imagePullPolicy: Never, args: null, env: null, ports: null,
                     resources: null, livenessProbe: null, securityContext: null, lifecycle: null}]}"#,
    r#"
    metadata: {creationTimestamp: null, labels: {unset: null}, annotations: {unset: null, empty: ""}}
    spec:
      nodeSelector: {unset: null}
      imagePullSecrets: [null, {}, {name: ""}]
      containers:
      - name: main
        image: "web:1"
        imagePullPolicy: Never
        args: [null, ""]
        env: [{name: UNSET, value: null}, {name: FROM, value: "", valueFrom: {secretKeyRef: {name: a, key: b}}}]
        resources: {limits: {cpu: 0.5, memory: 1e9}, requests: {cpu: null}}"#,
    r#"spec:
      affinity: {nodeAffinity: null, podAffinity: {}, podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}
      dnsConfig: {options: [{name: ndots, value: ""}, {name: edns0}]}
      securityContext: {fsGroup: 0, sysctls: [{name: kernel.shm_rmid_forced, value: ""}], supplementalGroups: []}
      tolerations: [{operator: Exists, key: "", effect: ""}, {key: a, operator: "", value: "", tolerationSeconds: null}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: null}}]
      volumes:
      - {name: a, emptyDir: null}
      - {name: b, emptyDir: {medium: "", sizeLimit: null}}
      - {name: c, hostPath: {path: /c, type: ""}}
      - {name: d, csi: {driver: d.example.com, volumeAttributes: {unset: null}}}
      - {name: e, configMap: {name: e, optional: false, items: []}}
      containers:
      - name: main
        image: "web:1"
        imagePullPolicy: Never
        securityContext: {capabilities: {add: [], drop: [ALL]}, readOnlyRootFilesystem: false}
        volumeMounts: [{name: a, mountPath: /a, subPath: "", readOnly: false}]
        readinessProbe: {httpGet: {port: 80, path: "", scheme: "", httpHeaders: [{name: a, value: ""}]}, timeoutSeconds: 0}
        livenessProbe: {exec: {command: ["true"]}, httpGet: null, terminationGracePeriodSeconds: null}"#,
];

#[tokio::test]
async fn what_helm_renders_gives_the_pods_that_a_plain_deployment_has() {
    let (fleet, manager) = Fleet::start(Cluster::shared().await, &["a"]).await;
    for (number, yaml) in RENDERED.iter().enumerate() {
        let (mut given, name) = (yaml.into_json(), format!("chart-{number}"));
        given["metadata"]["labels"]["app"] = "web".into();
        let (mut daemon, mut plain) = (fleet.daemon(&name), fleet.plain_deployment());
        template(&mut daemon)["spec"]["template"] = given.clone();
        plain["spec"]["template"] = given;
        let path = format!("{}?dryRun=All", fleet.path(DEPLOYMENT).await);
        let mut expected =
            fleet.try_request(http::Method::POST, &path, Some(&plain)).await.unwrap()["spec"]["template"].take();

        fleet.create(daemon).await;
        let daemon = fleet.wait_for(DAEMON, &name, |daemon| condition(daemon, "Ready").is_object()).await;
        assert_eq!(condition(&daemon, "Ready")["reason"], "RollingOut", "{}", condition(&daemon, "Ready"));
        let is_its = |workload: &Value| workload["metadata"]["ownerReferences"][0]["name"] == *name;
        let workload =
            fleet.wait_for_list(DEPLOYMENT, |all| all.iter().any(is_its)).await.into_iter().find(is_its).unwrap();
        for label in [POOL_LABEL, REVISION_LABEL] {
            expected["metadata"]["labels"][label] = workload["metadata"]["labels"][label].clone();
        }
        expected["spec"]["nodeSelector"]["apps.openyurt.io/nodepool"] = fleet.pool("a").into();
        assert_eq!(*pods(&workload), expected, "{name}");
    }
    fleet.assert_restart_writes_nothing(manager).await;
}
