use serde_json::{Value, json};

use super::*;
use crate::controllers::shoot::{
    blueprint::tests::{blueprint, on_seed},
    object::{Inventory, items},
};

/// The addresses once the Seed has filled in the Services.
fn addresses(blueprint: &Blueprint, ingress: Value) -> Option<Addresses> {
    let mut seed = Inventory::default();
    for (mut service, ip) in services(blueprint, &Inventory::default(), &Members::default()).into_iter().zip(2..) {
        service.body["spec"]["clusterIP"] = json!(format!("10.0.0.{ip}"));
        service.body["spec"]["ports"][0]["nodePort"] = json!(30443);
        service.body["status"] = json!({ "loadBalancer": { "ingress": ingress } });
        seed.saw(service.id, service.body);
    }
    Addresses::read(blueprint, &seed)
}

fn pod(program: Program, blueprint: &Blueprint, addresses: &Addresses) -> Value {
    let recipe = Recipe {
        blueprint,
        addresses,
        configs: &Mounted::new(),
        members: &Members::default(),
        quota: 1,
        is_rotating: false,
        is_first_release: false,
    };
    workload(program, recipe, "").body["spec"]["template"]["spec"].clone()
}

fn flag(pod: &Value, name: &str) -> Option<String> {
    let mut command = items(&pod["containers"][0]["command"]).iter();
    command.find_map(|word| word.as_str()?.strip_prefix(&format!("--{name}=")).map(String::from))
}

#[test]
fn every_pod_can_run_its_official_image_under_the_restricted_profile() {
    let blueprint = on_seed(json!({}));
    let addresses = addresses(&blueprint, json!([])).unwrap();
    for (program, image) in Program::CORE.into_iter().zip([
        "etcd:3.5.21-0",
        "kube-apiserver:v1.33.4",
        "kube-controller-manager:v1.33.4",
        "kube-scheduler:v1.33.4",
    ]) {
        let pod = pod(program, &blueprint, &addresses);
        let (security, container) = (&pod["securityContext"], &pod["containers"][0]);
        assert_eq!(container["image"], format!("registry.k8s.io/{image}"));
        assert_eq!(container["command"][0], program.name(), "the images have no shell");
        assert!(security["runAsUser"].as_u64() > Some(0) && security["fsGroup"].as_u64() > Some(0));
        assert_eq!(security["runAsNonRoot"], true);
        assert_eq!(security["seccompProfile"]["type"], "RuntimeDefault");
        assert_eq!(container["securityContext"]["allowPrivilegeEscalation"], false);
        let added = if program == Program::ApiServer { json!(["NET_BIND_SERVICE"]) } else { json!([]) };
        assert_eq!(container["securityContext"]["capabilities"], json!({ "drop": ["ALL"], "add": added }));
        assert_eq!(pod["automountServiceAccountToken"], false);
        assert_eq!(pod["volumes"][0]["secret"], json!({ "secretName": program.name(), "defaultMode": 0o440 }));
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            assert!(container[probe]["httpGet"]["port"].is_u64());
        }
        assert!(container["resources"]["requests"]["memory"].is_string());
    }
    let etcd = pod(Program::ETCD, &blueprint, &addresses);
    let mount = etcd["containers"][0]["volumeMounts"][1]["mountPath"].as_str().unwrap();
    assert_eq!(flag(&etcd, "data-dir"), Some(format!("{mount}/data")));
}

#[test]
fn each_exposure_gives_its_address_and_only_a_routable_ip_may_be_an_endpoint() {
    let balancer = json!({ "type": "LoadBalancer" });
    for (exposure, ingress, url, endpoint) in [
        (json!({}), json!([]), "https://10.0.0.3:6443", Some("10.0.0.3")),
        (
            json!({ "type": "NodePort", "address": "192.0.2.1" }),
            json!([]),
            "https://192.0.2.1:30443",
            Some("192.0.2.1"),
        ),
        (json!({ "type": "NodePort", "address": "127.0.0.9" }), json!([]), "https://127.0.0.9:30443", None),
        (json!({ "type": "NodePort", "address": "2001:db8::1" }), json!([]), "https://[2001:db8::1]:30443", None),
        (balancer.clone(), json!([{ "ip": "192.0.2.2" }]), "https://192.0.2.2:6443", Some("192.0.2.2")),
        (balancer.clone(), json!([{ "hostname": "lb.example" }]), "https://lb.example:6443", None),
    ] {
        let blueprint = on_seed(json!({ "exposure": exposure }));
        let addresses = addresses(&blueprint, ingress).unwrap();
        let pod = pod(Program::ApiServer, &blueprint, &addresses);
        assert_eq!(addresses.external.url(), url);
        assert!(url.ends_with(&flag(&pod, "secure-port").unwrap()));
        assert_eq!(addresses.external.as_endpoint().map(|ip| ip.to_string()).as_deref(), endpoint);
        assert_eq!(flag(&pod, "endpoint-reconciler-type").as_deref(), Some("none"));
    }
    assert_eq!(addresses(&on_seed(json!({ "exposure": balancer })), json!([])), None);
}

#[test]
fn the_seed_chooses_the_images_the_volume_and_the_load_balancer() {
    let balancer = json!({ "annotations": { "example.com/internal": "yes" }, "sourceRanges": ["192.0.2.0/24"] });
    let blueprint = on_seed(json!({
        "imageRepository": "mirror.example/k8s",
        "volume": { "storageClassName": "fast", "minimumSize": "25Gi" },
        "exposure": { "type": "LoadBalancer" },
        "settings": { "loadBalancerServices": balancer },
    }));
    let addresses = addresses(&blueprint, json!([{ "ip": "192.0.2.2" }])).unwrap();
    for program in Program::CORE {
        let image = pod(program, &blueprint, &addresses)["containers"][0]["image"].take();
        assert!(image.as_str().unwrap().starts_with(&format!("mirror.example/k8s/{}:", program.name())), "{image}");
    }
    let claim = &claim(&blueprint, &Inventory::default(), &Members::default(), "etcd").body["spec"];
    assert_eq!([&claim["storageClassName"], &claim["resources"]["requests"]["storage"]], ["fast", "25Gi"]);
    let service = services(&blueprint, &Inventory::default(), &Members::default()).remove(1).body;
    assert_eq!(service["metadata"]["annotations"]["example.com/internal"], "yes");
    assert_eq!(service["spec"]["loadBalancerSourceRanges"], balancer["sourceRanges"]);
}

#[test]
fn a_load_balancer_keeps_the_class_that_it_was_made_with() {
    let api_service = |type_: &str, class: Option<&str>, seed: &Inventory| {
        let settings = json!({ "loadBalancerServices": { "class": class } });
        services(&on_seed(json!({ "exposure": { "type": type_ }, "settings": settings })), seed, &Members::default())
            .remove(1)
    };
    for (type_, was, stays) in
        [("LoadBalancer", Some("old"), Some("old")), ("LoadBalancer", None, None), ("ClusterIP", None, Some("new"))]
    {
        let mut seed = Inventory::default();
        let live = api_service(type_, was, &seed);
        seed.saw(live.id, live.body);
        let wanted = api_service("LoadBalancer", Some("new"), &seed);
        assert_eq!(wanted.body["spec"]["loadBalancerClass"].as_str(), stays);
        assert_eq!(seed.has(&wanted), type_ == "LoadBalancer");
    }
}

#[test]
fn the_api_server_may_call_etcd_and_what_the_seed_allows_and_nothing_else() {
    let policies_with = |networks| {
        let blueprint = on_seed(json!({ "networks": networks }));
        let policies = policies(&blueprint, &addresses(&blueprint, json!([])).unwrap());
        policies.into_iter().map(|policy| policy.body["spec"].clone()).collect::<Vec<_>>()
    };
    let closed = policies_with(json!({}));
    let nothing = json!({ "podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": [], "egress": [] });
    assert_eq!(closed[0], nothing);
    let peer = |program: Program| json!([{ "podSelector": { "matchLabels": program.labels() } }]);
    let etcd_port = json!([{ "protocol": "TCP", "port": 2379 }]);
    assert_eq!(closed[1]["ingress"], json!([{ "from": peer(Program::ApiServer), "ports": etcd_port }]));
    assert_eq!(closed[2]["egress"], json!([{ "to": peer(Program::ETCD), "ports": etcd_port }]));

    let open = policies_with(json!({
        "allowCIDRs": ["10.0.0.0/8", "192.0.2.0/28"],
        "blockCIDRs": ["10.1.0.0/16", "192.0.2.0/24"],
    }));
    assert_eq!(
        open[2]["egress"][1],
        json!({ "to": [{ "ipBlock": { "cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"] } }] })
    );
    assert_eq!(policies_with(json!({ "allowCIDRs": ["10.0.0.0/8"], "blockCIDRs": ["0.0.0.0/0"] })), closed);
}

#[test]
fn nothing_that_an_owner_writes_leads_out_of_the_namespace() {
    let beyond = |shoot: Value, networks: Value| {
        let mut blueprint = blueprint(shoot, json!({ "networks": networks }));
        blueprint
            .configs
            .insert(Config::Authentication, Ok(r#"{"jwt":[{"issuer":{"url":"https://192.0.2.1"}}]}"#.into()));
        let policies = policies(&blueprint, &addresses(&blueprint, json!([])).unwrap());
        let rules = policies.iter().flat_map(|policy| items(&policy.body["spec"]["egress"]));
        let is_local = |peer: &Value| peer["podSelector"].is_object() && peer["namespaceSelector"].is_null();
        Vec::from_iter(
            rules.filter(|rule| items(&rule["to"]).is_empty() || !items(&rule["to"]).iter().all(is_local)).cloned(),
        )
    };
    let all = json!({ "systemComponents": { "konnectivity": { "enabled": true } }, "dns": { "domain": "a.example" } });
    assert_eq!(beyond(all.clone(), json!({})), [] as [Value; 0]);
    let open = json!({ "allowCIDRs": ["10.0.0.0/8"] });
    let rules = beyond(all, open.clone());
    assert_eq!(rules, beyond(json!({}), open));
    assert_eq!(rules[1]["ports"], json!([{ "protocol": "UDP", "port": 53 }, { "protocol": "TCP", "port": 53 }]));
}

#[test]
fn the_seeds_settings_reach_every_pod_and_each_program_has_gates_of_its_own() {
    let (selector, tolerations) = (json!({ "pool": "control" }), json!([{ "key": "control", "operator": "Exists" }]));
    let pods = json!({ "nodeSelector": selector, "tolerations": tolerations, "priorityClassName": "high", "platformAssignsUser": true });
    let gates = |name: &str| json!({ "featureGates": { name: true } });
    let blueprint = blueprint(
        json!({ "kubernetes": { "kubeControllerManager": gates("A"), "kubeScheduler": gates("B") } }),
        json!({ "controlPlanes": pods, "imagePullSecrets": [{ "namespace": "garden", "name": "mirror" }] }),
    );
    let addresses = addresses(&blueprint, json!([])).unwrap();
    let programs = Program::CORE.into_iter().chain([Program::Konnectivity]);
    for (program, gates) in programs.zip([None, None, Some("A=true"), Some("B=true"), None]) {
        let pod = pod(program, &blueprint, &addresses);
        assert_eq!(
            [&pod["nodeSelector"], &pod["tolerations"], &pod["priorityClassName"]],
            [&selector, &tolerations, &json!("high")]
        );
        assert_eq!(pod["imagePullSecrets"][0]["name"], PULL_SECRET);
        assert!(["runAsUser", "runAsGroup", "fsGroup"].iter().all(|id| pod["securityContext"].get(id).is_none()));
        assert_eq!(flag(&pod, "feature-gates").as_deref(), gates);
    }
}

#[test]
fn a_restore_bumps_the_revision_where_etcd_can_with_the_tool_that_its_image_has() {
    for (tag, tool, bumps) in [
        ("3.4.16-0", "etcdctl", false),
        ("3.4.27-0", "etcdctl", true),
        ("3.5.9-0", "etcdctl", false),
        ("3.5.21-0", "etcdctl", true),
        ("3.6.5-0", "etcdutl", true),
    ] {
        let command = commands::restore(tag, "/snapshot", 1_000_000_000).join(" ");
        assert!(command.starts_with(&format!("{tool} snapshot restore /snapshot --data-dir=/var/lib/etcd/data ")));
        assert_eq!(command.ends_with(" --bump-revision=1000000000 --mark-compacted=true"), bumps, "{command}");
    }
}

#[test]
fn members_need_zones_of_their_own_and_may_call_each_other() {
    let blueprint = blueprint(
        json!({ "controlPlane": { "highAvailability": { "failureTolerance": { "type": "zone" } } } }),
        json!({}),
    );
    let addresses = addresses(&blueprint, json!([])).unwrap();
    let affinity = pod(Program::ETCD, &blueprint, &addresses)["affinity"].to_string();
    assert_eq!(affinity.matches("topology.kubernetes.io/zone").count(), 2, "{affinity}");
    let policy = policies(&blueprint, &addresses).into_iter().find(|policy| policy.id.name == "etcd").unwrap().body;
    let to_peers = json!([{ "to": [{ "podSelector": policy["spec"]["podSelector"] }], "ports": [{ "protocol": "TCP", "port": 2380 }] }]);
    assert_eq!(policy["spec"]["egress"], to_peers);
}
