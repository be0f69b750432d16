//! A team's ways into its Shoot: kubeconfigs of their own, OIDC, and the commands.

use http::Method;
use troupe_tests::kinds::CONFIG_MAP;
use troupe_tests::{Issuer, Sandbox, binary};

use super::*;

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn each_person_has_an_identity_and_a_bad_file_leaves_the_last_good_one() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let (_manager, issuer) = (manager(&garden).start(), Issuer::start());
    garden.create(seed(json!({}))).await;
    let give = async |name: &str, key: &str, file: &str| {
        garden.apply(CONFIG_MAP.object(name, json!({ "data": { key: file } }))).await
    };
    let login = |claim: &str| {
        let jwt = json!({
            "issuer": { "url": issuer.url(), "audiences": ["dev"], "certificateAuthority": issuer.authority() },
            "claimMappings": { "username": { "claim": claim, "prefix": "oidc:" } },
        });
        let head = "\u{feff}apiVersion: apiserver.config.k8s.io/v1beta1\r\nkind: AuthenticationConfiguration\r\n";
        format!("{head}anonymous: {{enabled: false}}\r\njwt: [{jwt}]\r\n")
    };
    let policy = |level: &str| {
        format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{{level: {level}, users: ['oidc:ada']}}]")
    };
    give("login", "config.yaml", &login("sub")).await;
    give("audit", "policy", &policy("Metadata")).await;
    let api_server = json!({
        "structuredAuthentication": { "configMapName": "login" },
        "auditConfig": { "auditPolicy": { "configMapRef": { "name": "audit" } } },
    });
    let access = json!([{ "name": "ci", "clusterRole": "edit", "namespaces": ["shop"] }, { "name": "support", "clusterRole": "view" }]);
    garden.create(shoot("dev", json!({ "kubernetes": { "kubeAPIServer": api_server }, "access": access }))).await;
    let home = home(&garden, &reaches(&garden, "dev", "Running").await);
    let (server, ci) = parts(&file(&garden.get(SECRET, "dev.kubeconfig-ci").await.unwrap(), "kubeconfig"));
    call(&server, &ci, "/api/v1/namespaces/shop/configmaps").await.expect("a role works as soon as the Shoot is ready");

    let ada_logs_in = async || {
        let token = json!({ "token": issuer.token("ada", "dev") });
        eventually("the issuer to be trusted", async || {
            let refusal = call(&server, &token, "/api/v1/secrets").await.unwrap_err().to_string();
            ensure!(refusal.contains(r#"User "oidc:ada" cannot list"#), "{refusal}");
            Ok(())
        })
        .await;
    };
    ada_logs_in().await;
    call(&server, &json!({}), "/api/v1/namespaces/kube-public/configmaps/cluster-info").await.expect("nodes can join");
    assert!(is_unauthorized(call(&server, &json!({}), "/version").await));
    let pod = home
        .list(POD)
        .await
        .into_iter()
        .map(|pod| text(&pod["metadata"]["name"]).to_owned())
        .find(|it| it.contains("apiserver"));
    eventually("the audit log", async || {
        ensure!(garden.node().log(home.namespace(), pod.as_ref().unwrap()).contains(r#""username":"oidc:ada""#));
        Ok(())
    })
    .await;

    // Only the API server can tell what is wrong with these two.
    give("audit", "policy", &policy("Loud")).await;
    says(&garden, "dev", "InvalidAuditPolicy", r#""Loud""#).await;
    give("login", "config.yaml", &login("")).await;
    says(&garden, "dev", "InvalidAuthentication", "claimMappings.username").await;
    garden.delete(CONFIG_MAP, "login").await;
    says(&garden, "dev", "InvalidAuthentication", "login does not exist. The last good one stays").await;
    home.delete(POD, pod.as_ref().unwrap()).await;
    home.wait_until_gone(POD, pod.as_ref().unwrap()).await;
    give("audit", "policy", &policy("Metadata")).await;
    says(&garden, "dev", "InvalidAuthentication", "does not exist").await;
    ada_logs_in().await;
    give("login", "config.yaml", &login("sub")).await;
    reaches(&garden, "dev", "Running").await;

    entries_are_revoked_one_by_one(&garden).await;
    the_commands_work(&garden).await;
}

async fn entries_are_revoked_one_by_one(garden: &Cluster) {
    let printed = async |entry| troupe(garden, &["kubeconfig", "dev", "--access", entry]).await.unwrap().0;
    let (ci, support) = (printed("ci").await, printed("support").await);
    assert!(ci.contains("namespace: shop"), "{ci}");
    let (ci, support) = (garden.log_in(&ci).await, garden.log_in(&support).await);
    let (path, review) = ("/apis/authentication.k8s.io/v1/selfsubjectreviews", json!({}));
    let who = ci.try_request(Method::POST, path, Some(&review)).await.unwrap();
    assert_eq!(who["status"]["userInfo"]["username"], "system:serviceaccount:kube-system:troupe-access-ci");
    let note = || CONFIG_MAP.object("note", json!({}));
    ci.in_namespace("shop").create(note()).await;
    assert!(ci.in_namespace("default").try_create(note()).await.is_err());
    assert!(support.in_namespace("default").try_create(note()).await.is_err());

    let access = json!([{ "name": "support", "clusterRole": "view" }, { "name": "early", "clusterRole": "later" }]);
    edit(garden, "dev", json!({ "access": access })).await;
    assert_eq!(condition(&reaches(garden, "dev", "Running").await, "AccessGranted")["reason"], "RoleMissing");
    assert_eq!(garden.get(SECRET, "dev.kubeconfig-ci").await, None);
    eventually("the token to be refused", async || {
        ensure!(is_unauthorized(ci.try_request(Method::POST, path, Some(&review)).await.map(|_| String::new())));
        Ok(())
    })
    .await;
    assert!(support.in_namespace("shop").get(CONFIG_MAP, "note").await.is_some());
}

async fn the_commands_work(garden: &Cluster) {
    let (described, _) = troupe(garden, &["describe", "dev"]).await.unwrap();
    for fact in ["1.34.3", "dev.kubeconfig-support", "the Shoot has no ClusterRole later", "InvalidAuditPolicy"] {
        assert!(described.contains(fact), "{fact} is not in\n{described}");
    }
    let (join, _) = troupe(garden, &["join-command", "dev", "--ttl=1h"]).await.unwrap();
    let (server, _) = parts(&kubeconfig(garden, "dev").await);
    let token = json!({ "token": join.split(' ').nth(4) });
    call(&server, &token, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config").await.expect(&join);
    assert!(troupe(garden, &["kubeconfig", "dev", "--access=ci"]).await.unwrap_err().contains("no entry \"ci\""));
    assert!(troupe(garden, &["describe", "prod"]).await.unwrap_err().contains("there is no Shoot \"prod\""));

    annotate(garden, SHOOT, "dev", "troupe.dev/paused", &json!("true")).await;
    reaches(garden, "dev", "Paused").await;
    let mut forged: Value = serde_json::from_str(&kubeconfig(garden, "dev").await).unwrap();
    forged["users"][0]["user"]["exec"] = json!({ "command": "false" });
    garden.patch(SECRET, "dev.kubeconfig", json!({ "stringData": { "kubeconfig": forged.to_string() } })).await;
    let (printed, warning) = troupe(garden, &["kubeconfig", "dev"]).await.unwrap();
    assert!(!printed.contains("exec:") && warning.is_empty(), "{warning}");
}

/// What `troupe shoot` prints and warns of, or its complaint.
pub(super) async fn troupe(garden: &Cluster, arguments: &[&str]) -> Result<(String, String), String> {
    let file = garden.scratch("kubeconfig");
    std::fs::write(&file, garden.new_admin().text()).unwrap();
    let mut command = tokio::process::Command::new(binary("troupe"));
    command.env_clear().arg("shoot").args(arguments).args(["-n", garden.namespace(), "--kubeconfig"]).arg(file);
    let output = command.output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok((out, err)) } else { Err(err) }
}
