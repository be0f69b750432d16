//! Files that a kubeconfig names are read again when they change.

use serde_json::json;
use troupe_tests::{Cluster, Credentials, Kubeconfig, Manifest};

use super::{idle, save, wait_for_lease_write, with_user};

#[tokio::test]
async fn a_rotated_certificate_authority_is_read_again() {
    let cluster = Cluster::shared().await;
    let (user, file) = (cluster.new_admin(), cluster.scratch("authority"));
    std::fs::write(&file, include_str!("../../../fixtures/client-certificates/ca.crt")).unwrap();
    let mut kubeconfig = user.text().into_json();
    kubeconfig["clusters"][0]["cluster"] = json!({"server": user.server, "certificate-authority": file});
    let manager = idle(&cluster).env("KUBECONFIG", save(&cluster, &kubeconfig)).start();
    let complaint = manager.wait_for_log("cannot read from the API server").await;
    assert!(complaint["error"].as_str().unwrap().contains("UnknownIssuer"), "{complaint}");
    assert_ne!(manager.probe("/readyz").await.0, 200);

    std::fs::write(&file, &user.authority).unwrap();
    wait_for_lease_write(&cluster, &user.user).await;
    manager.wait_until_ready().await;
}

#[tokio::test]
async fn a_rotated_client_certificate_is_read_again() {
    let cluster = Cluster::shared().await;
    let (certificate, key) = (cluster.scratch("certificate"), cluster.scratch("key"));
    let issue = || {
        let Kubeconfig { user, credentials: Credentials::Certificate(identity), .. } = cluster.new_admin() else {
            unreachable!("admins have certificates")
        };
        std::fs::write(&certificate, identity.certificate).unwrap();
        std::fs::write(&key, identity.key).unwrap();
        user
    };
    let first = issue();
    let files = json!({"client-certificate": certificate, "client-key": key});
    let _manager = idle(&cluster).env("KUBECONFIG", with_user(&cluster, files)).start();
    wait_for_lease_write(&cluster, &first).await;
    wait_for_lease_write(&cluster, &issue()).await;
}
