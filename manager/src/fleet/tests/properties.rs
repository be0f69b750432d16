//! Random histories of edits.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::view;
use super::*;

const POOLS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
enum Edit {
    Image(u8),
    Replicas(Option<u8>),
    History(u8),
    TogglePool(usize),
    Taints(usize, Vec<u8>),
    Override(usize, u8),
    EmptyOverrider,
    DeleteOverrider,
    Finish(usize),
    GoDown(usize),
    DeleteWorkload(usize),
    ChangeImage(usize),
    StripWorkload(usize, &'static str),
    Twin(usize),
    Restart,
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let index = || 0..POOLS.len();
    let parts = prop::sample::select(&["labels", "annotations", "ownerReferences"][..]);
    let edit = prop_oneof![
        3 => (1..4u8).prop_map(Edit::Image),
        1 => prop::option::of(0..3u8).prop_map(Edit::Replicas),
        1 => (0..3u8).prop_map(Edit::History),
        2 => index().prop_map(Edit::TogglePool),
        1 => (index(), prop::collection::vec(0..3u8, 0..3)).prop_map(|(i, keys)| Edit::Taints(i, keys)),
        2 => (index(), 0..4u8).prop_map(|(i, how)| Edit::Override(i, how)),
        1 => Just(Edit::EmptyOverrider),
        1 => Just(Edit::DeleteOverrider),
        4 => index().prop_map(Edit::Finish),
        1 => index().prop_map(Edit::GoDown),
        1 => index().prop_map(Edit::DeleteWorkload),
        1 => index().prop_map(Edit::ChangeImage),
        1 => (index(), parts).prop_map(|(i, part)| Edit::StripWorkload(i, part)),
        1 => index().prop_map(Edit::Twin),
        1 => Just(Edit::Restart),
    ];
    prop::collection::vec(edit, 1..16)
}

fn make(world: &mut World, edit: &Edit) {
    let position = |i: &usize| world.workloads.iter().position(|w| view(w).pool.as_deref() == Some(POOLS[*i]));
    match edit {
        Edit::Image(tag) => world.set(IMAGE, format!("web:{tag}")),
        Edit::Replicas(count) => world.daemon.pointer_mut(TEMPLATE).unwrap()["spec"]["replicas"] = json!(count),
        Edit::History(limit) => world.daemon["spec"]["revisionHistoryLimit"] = json!(limit),
        Edit::TogglePool(i) => {
            let tier = &mut world.pools[*i]["metadata"]["labels"]["tier"];
            *tier = if *tier == "edge" { "cloud" } else { "edge" }.into();
        }
        Edit::Taints(i, keys) => {
            world.pools[*i]["spec"]["taints"] = keys.iter().map(|k| taint(&k.to_string())).collect()
        }
        Edit::Override(i, how) => world.override_with(json!([match how {
            0 => json!({"pools": [POOLS[*i]], "items": [{"replicas": 5}]}),
            1 => json!({"pools": ["*", format!("-{}", POOLS[*i])], "items": [image_item("web:own")]}),
            2 => json!({"pools": ["*"], "patches": [{"operation": "add", "path": "/metadata/labels/x", "value": "y"}]}),
            _ => json!({"pools": [POOLS[*i]], "patches": [{"operation": "remove", "path": "/spec/replicas"}]}),
        }])),
        Edit::EmptyOverrider => world.override_with(json!([])),
        Edit::DeleteOverrider => world.overriders.clear(),
        Edit::Restart => world.memory = Default::default(),
        Edit::DeleteWorkload(i) => world.remove_workload(POOLS[*i]),
        Edit::Finish(i) if position(i).is_some() => world.finish(POOLS[*i]),
        Edit::GoDown(i) if let Some(at) = position(i) => world.workloads[at]["status"]["availableReplicas"] = 0.into(),
        Edit::ChangeImage(i) if let Some(at) = position(i) => put(&mut world.workloads[at], IMAGE, "by-hand:9"),
        // While an overrider is missing nothing is repaired, and two such edits would disown the workload.
        Edit::StripWorkload(i, part)
            if let Some(at) = position(i)
                && !world.condition("Ready").starts_with("Overrider")
                && !world.condition("Ready").starts_with("WorkloadFailed") =>
        {
            json::remove(&mut world.workloads[at], &["metadata"], part);
        }
        Edit::Twin(i) if let Some(at) = position(i) => {
            let mut twin = world.workloads[at].clone();
            let name = format!("{}-twin-{}", json::text(&twin["metadata"]["uid"]), world.workloads.len());
            json_patch::merge(&mut twin, &json!({"metadata": {"name": name, "uid": name}}));
            world.workloads.push(twin);
        }
        _ => {}
    }
}

fn start(limit: Option<u8>) -> World {
    let mut world = World::running(&POOLS);
    if let Some(limit) = limit {
        world.limit(&limit.to_string());
    }
    world.settle();
    world
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(32, |cases| cases.parse().unwrap()),
        max_shrink_time: 10_000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_edit_costs_each_pool_one_write_at_most(
        limit in prop::option::of(1..3u8),
        edits in edits(),
    ) {
        let mut world = start(limit);
        for edit in &edits {
            make(&mut world, edit);
            let mut writes = world.settle();
            writes.retain(|write| !write.starts_with("delete"));
            let pools: std::collections::BTreeSet<_> = writes.iter().map(|write| write.split(' ').nth(1)).collect();
            prop_assert_eq!(pools.len(), writes.len(), "{:?} after {:?}", &writes, edit);
        }
    }

    #[test]
    fn a_fleet_that_followed_each_change_agrees_with_one_that_is_built_anew(
        limit in prop::option::of(1..3u8),
        edits in edits(),
    ) {
        let mut world = start(limit);
        for edit in &edits {
            make(&mut world, edit);
            world.settle();
            let (followed, status) = (world.memory.take(), world.daemon["status"].clone());
            prop_assert_eq!(world.settle(), NO_WRITES);
            prop_assert_eq!(&world.daemon["status"], &status);
            world.memory = followed;
        }
    }

    #[test]
    fn the_order_of_the_inputs_does_not_matter(limit in prop::option::of(1..3u8), edits in edits(), turn in 1..4usize) {
        let (mut plain, mut shuffled) = (start(limit), start(limit));
        for edit in &edits {
            make(&mut plain, edit);
            let lists = [&plain.pools, &plain.workloads, &plain.revisions, &plain.overriders].map(|list| {
                let mut list: Vec<_> = list.iter().rev().cloned().collect();
                let by = turn.min(list.len());
                list.rotate_left(by);
                list
            });
            [shuffled.pools, shuffled.workloads, shuffled.revisions, shuffled.overriders] = lists;
            shuffled.daemon = plain.daemon.clone();
            prop_assert_eq!(json!(plain.preview()), json!(shuffled.preview()));
            prop_assert_eq!(plain.settle(), shuffled.settle());
            prop_assert_eq!(&plain.daemon["status"], &shuffled.daemon["status"]);
        }
    }

    #[test]
    fn whatever_happened_every_pool_ends_with_one_workload_of_the_newest_template(
        limit in prop::option::of(1..3u8),
        edits in edits(),
    ) {
        let mut world = start(limit);
        for edit in &edits {
            make(&mut world, edit);
            world.settle();
        }
        world.override_with(json!([]));
        world.set(IMAGE, "web:last");
        world.pools.iter_mut().for_each(|pool| pool["metadata"]["labels"]["tier"] = "edge".into());
        world.settle();
        while !world.finish_all().is_empty() {}
        prop_assert_eq!(world.tags(), "last last last last");
        prop_assert_eq!(world.condition("Ready"), "AllPoolsReady: 4 of 4 pools are ready");
    }

    #[test]
    fn no_more_pools_than_the_limit_are_ever_between_two_sets_of_pods(limit in 1..3u8, edits in edits()) {
        let mut world = start(Some(limit));
        for (i, edit) in edits.iter().enumerate() {
            match edit {
                // A new image each time, since going back is not limited.
                Edit::Image(_) => world.set(IMAGE, format!("web:new-{i}")),
                Edit::Taints(..) | Edit::Override(_, 1) | Edit::EmptyOverrider | Edit::Finish(_) | Edit::Restart => {
                    make(&mut world, edit);
                }
                _ => continue,
            }
            world.settle();
            let rolling = world.workloads.iter().filter(|workload| !view(workload).health.has_rolled_out());
            prop_assert!(rolling.count() <= limit.into());
        }
    }
}
