//! Why a program on the Seed is not ready.

use serde_json::Value;

use super::{Problem, health::is_rolled_out};
use crate::controllers::shoot::{
    blueprint::Home,
    configs::Config,
    manifests::{Program, Record},
    members::{Member, Role},
    object::{Inventory, Kind, is_deleting, items},
};

pub(crate) const ETCD_FULL: &str = "EtcdFull";
pub(super) const NO_SPACE: &str = "database space exceeded";
const NO_DATA: &str = "cannot fetch cluster info from peer urls";
/// Fatal errors in etcd's log, each with the explanation that users are shown.
const OF_ETCD: [(&str, &str); 5] = [
    ("permission denied", "it may not write to its volume"),
    ("read-only file system", "its volume is read-only"),
    ("no space left on device", "its volume is full"),
    (NO_DATA, "its volume has lost its data"),
    ("flag provided but not defined", "this version does not take Troupe's flags"),
];

/// Only log lines about these topics, or about an owner's file, are shown to users. Others could contain a key.
const QUOTABLE: [&str; 4] = ["unknown flag", "invalid argument", "feature gate", NO_SPACE];
const LONGEST_QUOTE: usize = 600;

/// A program that is not deployed or not ready.
pub(crate) struct Trouble {
    program: Program,
    is_deployed: bool,
    pub(crate) cause: Option<String>,
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is not {}", self.program.name(), if self.is_deployed { "ready" } else { "deployed" })?;
        self.cause.iter().try_for_each(|cause| write!(f, " ({cause})"))
    }
}

/// The troubles of the programs that should be running, including etcd's preflight while it runs.
pub(crate) fn troubles(home: &Home, seed: &Inventory) -> Vec<Trouble> {
    let members = Record::read(home, seed).members;
    let is_expected = |program: &Program| match program {
        Program::Etcd(member) => members.role(*member).is_some_and(|role| role != Role::Joining),
        Program::Preflight => seed.get(&program.id(home)).is_some_and(|trial| trial["spec"]["replicas"] != 0),
        _ => Program::CORE.contains(program),
    };
    Program::all().filter(is_expected).filter_map(|program| trouble(program, home, seed)).collect()
}

/// Whether etcd is full. That shows as failed writes in a running API server, or as the crash of one that is starting.
pub(crate) fn is_full(obstacle: Option<&Problem>, causes: &[String]) -> bool {
    obstacle.is_some_and(|it| it.reason == ETCD_FULL) || causes.iter().any(|cause| cause.contains(NO_SPACE))
}

/// Whether a member has just exited because its volume is empty.
pub(super) fn has_lost_data(member: Member, seed: &Inventory) -> bool {
    let is_down = |pod: &&Value| pod["status"]["containerStatuses"][0]["state"]["running"].is_null();
    let pods = seed.all(Kind::Pod).filter(|pod| Program::Etcd(member).runs_in(pod)).filter(is_down);
    pods.filter_map(last_end).any(|end| end["message"].as_str().is_some_and(|log| log.contains(NO_DATA)))
}

pub(super) fn trouble(program: Program, home: &Home, seed: &Inventory) -> Option<Trouble> {
    let Some(workload) = seed.get(&program.id(home)) else {
        return Some(Trouble { program, is_deployed: false, cause: None });
    };
    // Skip evicted Pods: they stay until garbage collection, and say nothing about their replacements.
    let is_live = |pod: &&Value| pod["status"]["phase"] != "Failed" && !is_deleting(pod);
    let of_a_pod =
        seed.all(Kind::Pod).filter(|pod| program.runs_in(pod)).filter(is_live).find_map(|pod| cause(program, pod));
    let refusal = items(&workload["status"]["conditions"]).iter().find(|it| it["type"] == "ReplicaFailure");
    let events = seed.all(Kind::Event).filter(|event| event["involvedObject"]["uid"] == workload["metadata"]["uid"]);
    let refusal = refusal.or_else(|| events.max_by_key(|event| event["lastTimestamp"].as_str()));
    let cause = of_a_pod.or_else(|| Some(refusal?["message"].as_str()?.into()));
    (!is_rolled_out(workload)).then_some(Trouble { program, is_deployed: true, cause })
}

/// Whether a member's StatefulSet has tried to create its Pod and has none. The reason is then only in an Event.
pub(crate) fn lacks_etcd_pod(home: &Home, seed: &Inventory) -> bool {
    let has_tried = |set: &Value| set["spec"]["replicas"] == 1 && !set["status"].is_null();
    let lacks_pod = |member: Program| !seed.all(Kind::Pod).any(|pod| member.runs_in(pod));
    Program::MEMBERS.into_iter().any(|member| seed.get(&member.id(home)).is_some_and(has_tried) && lacks_pod(member))
}

fn cause(program: Program, pod: &Value) -> Option<String> {
    if let Some(end) = last_end(pod) {
        let log = end["message"].as_str().unwrap_or_default();
        let why = match program {
            _ if end["reason"] == "OOMKilled" => Some("it ran out of memory".into()),
            Program::Etcd(_) | Program::Preflight => {
                OF_ETCD.iter().find(|(words, _)| log.contains(words)).map(|(_, meaning)| (*meaning).into())
            }
            _ => last_words(pod),
        };
        return Some(format!(
            "it exited with status {}{}",
            end["exitCode"],
            why.map_or(String::new(), |why| format!(": {why}"))
        ));
    }
    why_waiting(pod)
}

/// What keeps a Pod from starting.
pub(super) fn why_waiting(pod: &Value) -> Option<String> {
    let unscheduled = items(&pod["status"]["conditions"]).iter().find(|it| it["reason"] == "Unschedulable");
    let containers =
        ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|it| items(&pod["status"][it]));
    containers
        .filter_map(|container| container["state"]["waiting"]["reason"].as_str())
        .find(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))
        .or_else(|| unscheduled?["message"].as_str())
        .map(String::from)
}

/// How the container last ended, unless it is ready again.
fn last_end(pod: &Value) -> Option<&Value> {
    let container = &pod["status"]["containerStatuses"][0];
    let ends = ["state", "lastState"].map(|state| &container[state]["terminated"]);
    ends.into_iter().find(|end| end["exitCode"].as_i64().is_some_and(|code| code != 0) && container["ready"] != true)
}

/// The error with which a Kubernetes component exited, if it is safe to show to the Shoot's owner.
pub(super) fn last_words(pod: &Value) -> Option<String> {
    let error = |line: &str| match line.split_once(r#""command failed" err="#) {
        Some((_, quoted)) => Some(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())),
        None => line.strip_prefix("Error: ").map(String::from),
    };
    // An error of several lines comes after the line that announces it.
    let log = last_end(pod)?["message"].as_str()?.replace("\n\t", " ");
    // The kubelet keeps only the end of a long error. The field paths in it still show which file it is about.
    let beheaded = || {
        let tail = log.lines().next_back().filter(|tail| tail.len() > LONGEST_QUOTE && !tail.ends_with('}'))?;
        let (config, at) = Config::ALL.into_iter().find_map(|config| Some((config, tail.find(config.list())?)))?;
        Some(format!("invalid {}: {}", config.title(), &tail[at..]))
    };
    let error: String = log.lines().rev().find_map(error).or_else(beheaded)?;
    let is_quotable = QUOTABLE.into_iter().chain(Config::ALL.map(Config::title)).any(|topic| error.contains(topic));
    is_quotable.then(|| error.chars().take(LONGEST_QUOTE).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(program: Program, log: &str) -> String {
        let end = json!({ "terminated": { "exitCode": 1, "message": log } });
        cause(program, &json!({ "status": { "containerStatuses": [{ "lastState": end }] } })).unwrap()
    }

    #[test]
    fn a_volume_that_etcd_may_not_write_to_is_no_lost_data() {
        let log =
            r#"{"level":"fatal","error":"cannot access data directory: mkdir /var/lib/etcd/data: permission denied"}"#;
        assert_eq!(after(Program::ETCD, log), "it exited with status 1: it may not write to its volume");
        assert_eq!(after(Program::ETCD, ""), "it exited with status 1");
    }

    #[test]
    fn only_an_error_about_flags_or_the_owners_files_is_quoted() {
        let flag = after(Program::Scheduler, "Usage: ...\nError: unknown flag: --gone\n");
        assert_eq!(flag, "it exited with status 1: unknown flag: --gone");
        let file = r#"E0101 run.go:72] "command failed" err="loading audit policy file: level \"Loud\"""#;
        assert!(after(Program::ApiServer, file).ends_with(r#": loading audit policy file: level "Loud""#));
        let long = format!(r#"{}, jwt[3].issuer.url: Required value]""#, "x".repeat(2000));
        assert!(after(Program::ApiServer, &long).contains("invalid authentication configuration: jwt[3].issuer.url"));
        let key = r#"E0101 run.go:72] "command failed" err="cannot parse the key c2VjcmV0""#;
        assert_eq!(after(Program::ApiServer, key), "it exited with status 1");
    }
}
