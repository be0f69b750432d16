//! `troupe plan` as a gate in CI.

use troupe_tests::kinds::OVERRIDER;

use super::*;

const SHOPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/samples/shops");

impl Planner {
    /// The exit status, and all that it prints.
    fn says(&self, flags: &[&str], file: &str) -> (i32, String) {
        let output = self.run(flags, file);
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    fn expect(&self, flags: &[&str], file: &str, status: i32, words: &str) {
        let (code, text) = self.says(flags, file);
        assert!(
            code == status && text.contains(words) && text.contains("No changes.") == (words == "No changes."),
            "{code}: {text}"
        );
    }
}

#[tokio::test]
async fn a_folder_of_thirty_shops_is_summed_up_and_nothing_is_left_out_in_silence() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    let (near, sets) = (format!("-n={}", site.namespace()), "--controllers=yurtappset");
    let (code, summary) = planner.says(&["-f", SHOPS, &near, sets, "--summary"], "");
    assert!(
        code == 1 && summary.lines().count() < 12 && summary.contains("+ create 30 Deployments: shop-01, "),
        "{summary}"
    );
    let files = ["policy", "pools", "till"].map(|name| format!("{SHOPS}/{name}.yaml"));
    assert_eq!(planner.says(&["-f", &files[0], &files[1], &files[2], &near, sets, "--summary"], "").1, summary);
    assert_eq!(planner.says(&["-f", &format!("{SHOPS}/*.yaml"), &near, sets, "--summary"], "").1, summary);
    planner.expect(&["-Rf", SHOPS, &near, sets], "", 1, "left out Node shop-01");
    planner.expect(&["-f", SHOPS, &near, sets, "-o=markdown"], "", 1, "**Plan: 30 to create. No pods restart.**");

    planner.expect(&["-f", &files[2], &near], "", 0, "add --controllers='*,yurtappset'");
    planner.expect(&["-f", &files[2], &near, "--fail-on=warning"], "", 1, "Found 1 warning");
    planner.expect(
        &[],
        include_str!("../../../../deploy/samples/shoot.yaml"),
        0,
        "warning: left out 1 object of kind Shoot",
    );
    planner.expect(&["-f", &format!("{SHOPS}/../../kustomize")], "", 2, "apiVersion is required");
    planner.expect(&["-f", &format!("{SHOPS}/../../kustomize/kustomization.yaml")], "", 2, "is a kustomization");
    planner.expect(&[], "# The generator failed.\n", 2, "standard input holds no objects");
}

#[tokio::test]
async fn the_gate_answers_for_the_files_and_not_for_a_rollout_under_way() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    let daemon = with(DAEMON_SAMPLE, "metadata.labels", json!({"from": "git"}));
    let pool = with(POOL_SAMPLE, "metadata.labels.from", json!("git"));
    let created = ["harbour change NodePool", "harbour create Deployment"];
    predict_and_apply(&site, &planner, &[pool.clone(), daemon.clone()], &created).await;
    let gate = ["--fail-on=delete,restart,warning"];
    planner.expect(&gate, &daemon.to_string(), 0, "No changes.");
    planner.expect(&gate, &with(&daemon, "T.spec.replicas", json!(7)).to_string(), 0, "1 to change. No pods restart.");
    let newer = with(&daemon, "C.image", json!("nginx:1.28"));
    planner.expect(&gate, &newer.to_string(), 1, "the plan has a restart");
    let pruning = ["--prune", "-l", "from=git", "--fail-on=delete"];
    planner.expect(&pruning, &pool.to_string(), 1, "- harbour: delete Deployment till-harbour");
    planner.expect(&pruning, &daemon.to_string(), 1, "Plan: 2 to delete.");
    planner.expect(&pruning, &format!("{pool}\n{daemon}"), 0, "No changes.");

    site.apply(&newer).await;
    planner.expect(&gate, &newer.to_string(), 0, "The files change nothing. Already under way: 1 change.");
    planner.expect(&gate, &with(&newer, "T.spec.replicas", json!(7)).to_string(), 0, "[on top of a change under way]");
    planner.expect(&gate, &with(&newer, "C.image", json!("nginx:1.29")).to_string(), 1, "image: nginx:1.28");

    let paused = with(&newer, "metadata.annotations", json!({"troupe.dev/rollout-paused": "true"}));
    site.apply(&paused).await;
    let resumed = with(&newer, "metadata.annotations", json!({"troupe.dev/rollout-paused": "false"}));
    planner.expect(&gate, &resumed.to_string(), 1, "the plan has a restart");
}

#[tokio::test]
async fn an_object_that_cannot_be_read_costs_only_itself() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    site.create(POOL_SAMPLE).await;
    let refused = with(with(DAEMON_SAMPLE, "metadata.name", json!("other")), "spec.selectr", json!({}));
    let (code, text) = planner.says(&[], &format!("{refused}\n{}", DAEMON_SAMPLE.into_json()));
    assert!(
        code == 2 && text.contains("spec.selectr is not a known field") && text.contains("create Deployment till-"),
        "{text}"
    );

    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let overrider = with(OVERRIDER_SAMPLE, "entries.0.patches.0.value", deep).to_string();
    let request = http::Request::post(site.path(OVERRIDER).await).header("content-type", "application/json");
    site.client().request_text(request.body(overrider.into_bytes()).unwrap()).await.unwrap();
    let (_, text) = planner.says(&[], "");
    assert!(text.contains("/till: cannot be read") && text.contains("change NodePool harbour"), "{text}");
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "kubectl is pinned for Linux on x86-64")]
async fn kustomize_reaches_inside_daemons_overriders_and_sets() {
    let folder = tempfile::tempdir().unwrap();
    let copy = |from: &str, to: &str| std::fs::copy(format!("{SHOPS}/../../{from}"), folder.path().join(to)).unwrap();
    std::fs::create_dir(folder.path().join("troupe")).unwrap();
    for name in ["kustomization", "fields"] {
        copy(&format!("kustomize/{name}.yaml"), &format!("troupe/{name}.yaml"));
    }
    let env = json!([{"configMapRef": {"name": "prices"}}]);
    let mut set = std::fs::read_to_string(format!("{SHOPS}/till.yaml")).unwrap().into_json();
    set["spec"]["workload"]["workloadTemplate"]["deploymentTemplate"]["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "prices", "configMap": {"name": "prices"}}]);
    let item = json!([{"image": {"containerName": "web", "imageClaim": "nginx:1.27"}}]);
    let objects = [with(DAEMON_SAMPLE, "C.envFrom", env), with(OVERRIDER_SAMPLE, "entries.1.items", item), set];
    let regional = "{{nodepool.labels.region}}.registry.example.com/till";
    let kustomization = json!({
        "resources": ["all.json"],
        "components": ["troupe"],
        "configMapGenerator": [{"name": "prices", "literals": ["tea=2"]}],
        "images": [{"name": "nginx", "newTag": "9.1"}, {"name": regional, "newTag": "9.2"}],
    });
    std::fs::write(
        folder.path().join("all.json"),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
    std::fs::write(folder.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    let output = Command::new(troupe_tests::pinned("kubectl", "1.34.3").await.unwrap())
        .arg("kustomize")
        .arg(folder.path())
        .output()
        .unwrap();
    let built = String::from_utf8_lossy(&output.stdout);
    let counts = ["nginx:9.1", "/till:9.2", "name: prices-"].map(|text| built.matches(text).count());
    assert_eq!(counts, [2, 1, 3], "{built}{}", String::from_utf8_lossy(&output.stderr));
}
