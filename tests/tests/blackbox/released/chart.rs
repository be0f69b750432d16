//! The present chart, with the release's values files.

use super::*;
use crate::cli::stdout;
use crate::deploy::helm::{Helm, NEW, controllers};
use crate::deploy::{documents, first, flags};

#[tokio::test]
async fn the_released_values_run_the_same_controllers_in_the_same_objects() {
    let helm = Helm::new(NEW).await;
    let released = documents(&read("manifest.yaml"));
    let values = |file| format!("--values={}", fixture(file).display());
    for (file, expected) in [
        ("values.yaml", ["nodepool", "yurtappdaemon"]),
        ("values-leaving-openyurt.yaml", ["nodepool", "yurtappdaemon"]),
        ("values-hosting-shoots.yaml", ["seed", "shoot"]),
    ] {
        // Alone, and on top of a full copy of the old defaults.
        for objects in
            [helm.render(&[&values(file)]).await, helm.render(&[&values("values.yaml"), &values(file)]).await]
        {
            let config: Value = serde_saphyr::from_str(&stdout(&[&["config"], &flags(&objects)[..]].concat())).unwrap();
            let mentions: Vec<_> = config["controllers"].as_array().unwrap().iter().map(text).collect();
            let mut running = controllers();
            running.retain(|controller| is_on(controller, &mentions));
            running.sort();
            assert_eq!(running, expected, "{file}");
            let takes_over = mentions.contains(&"nodepool");
            assert_eq!(takes_over, file == "values-leaving-openyurt.yaml", "{file}: {mentions:?}");

            // Kubernetes would refuse the upgrade, or it would elect a second leader.
            let [old, new] = [&released, &objects].map(|objects| {
                let deployment = first(objects, "Deployment");
                let lease = flags(objects).into_iter().filter(|flag| flag.starts_with("--leader-elect-resource-"));
                json!([name(deployment), deployment["spec"]["selector"], lease.collect::<Vec<_>>()])
            });
            assert_eq!(new, old, "{file}");
        }
    }

    let objects = helm.render(&[&values("values.yaml")]).await;
    for old in released.iter().filter(|object| object["kind"] != "Namespace") {
        let is_kept = objects.iter().any(|new| (&new["kind"], name(new)) == (&old["kind"], name(old)));
        assert!(is_kept, "the chart no longer has the {} {}", old["kind"], name(old));
    }
}

fn is_on(controller: &str, mentions: &[&str]) -> bool {
    let first = mentions.iter().find(|mention| mention.trim_start_matches('-') == controller);
    first.map_or(mentions.contains(&"*") && controller != "yurtappset", |mention| !mention.starts_with('-'))
}
