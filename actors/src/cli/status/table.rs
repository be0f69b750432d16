//! A snapshot as tables, in the words that the page uses.

use super::terminal::table;
use crate::core::printable;
use crate::telemetry::snapshot::{
    Actor, Controller, ControllerState, Election, Incident, Informer, InformerState, KeyState, Sample, Snapshot,
    Trouble, Webhook, Webhooks, qualified,
};

pub(super) fn render(snapshot: &Snapshot) -> String {
    let Snapshot { program, version, now, started, election, .. } = snapshot;
    let (uptime, leader) = (duration(now.saturating_sub(*started)), leader(election.as_ref(), *now));
    [
        printable(&format!("{program} {version}, up {uptime}. {leader}")) + "\n",
        table(
            [
                "CONTROLLER",
                "STATE",
                "RESTARTS",
                "BUSY",
                "READY",
                "DELAYED",
                "RECONCILES",
                "ERRORS",
                "PEAK-DEPTH",
                "PEAK-WAIT",
                "PEAK-WORK",
            ],
            snapshot.controllers.iter().map(controller),
        ),
        table(
            ["INFORMER", "STATE", "RESTARTS", "OBJECTS", "UNREADABLE", "EVENTS", "RELISTS"],
            snapshot.informers.iter().map(informer),
        ),
        snapshot.webhooks.as_ref().map(|each| webhooks(each, *now)).unwrap_or_default(),
        table(["ACTOR", "AGO", "LAST PANIC OR ERROR"], incidents(snapshot)),
        table(
            ["KEY", "CONTROLLER", "STATE", "FOR", "ATTEMPTS", "NEXT-RUN", "TRACE", "WHY"],
            snapshot.keys.iter().map(|each| key(each, *now)),
        ),
        format!("\n{}\n", printable(&footer(snapshot))),
    ]
    .concat()
}

fn leader(election: Option<&Election>, now: i64) -> String {
    let Some(Election { lease, identity, leading, holder, error, since, actor }) = election else {
        return "Election is off.".into();
    };
    let time = duration(now.saturating_sub(*since));
    let mut who = match holder {
        _ if *leading => format!("This replica leads: {identity} has held {lease} for {time}."),
        Some(holder) => format!("This replica stands by: {holder} holds {lease}."),
        None if error.is_some() => "This replica stands by, and cannot know who leads.".into(),
        None => format!("This replica stands by: nobody was seen to hold {lease}."),
    };
    if let Some(Incident { at, message }) = error {
        who += &format!(" The Lease has been out of reach for {}: {message}.", duration(now.saturating_sub(*at)));
    }
    match (trouble(std::slice::from_ref(actor)), actor.restarts) {
        (None, 0) => who,
        (state, restarts) => format!("{who} The elector is {} (restarts: {restarts}).", state.unwrap_or("running")),
    }
}

fn trouble(actors: &[Actor]) -> Option<&'static str> {
    if actors.iter().any(|actor| actor.degraded) {
        return Some("degraded");
    }
    actors.iter().any(|actor| !actor.running).then_some("restarting")
}

fn controller(controller: &Controller) -> [String; 11] {
    let state = match (trouble(std::slice::from_ref(&controller.actor)), controller.state) {
        (Some(trouble), _) => trouble.into(),
        (None, ControllerState::Working) => "working".into(),
        (None, ControllerState::Standby) => "standby".into(),
        (None, ControllerState::Waiting) => {
            format!("waiting for {}", controller.waiting_for.as_deref().unwrap_or("a cache"))
        }
    };
    let peak = |of: fn(&Sample) -> f64| controller.history.iter().map(of).fold(0.0, f64::max);
    [
        controller.name.clone(),
        state,
        controller.actor.restarts.to_string(),
        format!("{}/{}", controller.running, controller.workers),
        controller.fresh.saturating_add(controller.backlog).to_string(),
        controller.delayed.to_string(),
        controller.reconciles.to_string(),
        controller.errors.to_string(),
        peak(|sample| sample.depth as f64).to_string(),
        latency(peak(|sample| sample.wait_ms)),
        latency(peak(|sample| sample.work_ms)),
    ]
}

fn informer(informer: &Informer) -> [String; 7] {
    let state = trouble(&informer.actors).unwrap_or(match informer.state {
        InformerState::Synced => "synced",
        InformerState::Absent => "not served",
        InformerState::Unsynced => "unsynced",
    });
    let restarts = informer.actors.iter().map(|actor| actor.restarts);
    [
        qualified(&informer.resource, informer.cluster.as_deref()),
        state.into(),
        restarts.fold(0, u64::saturating_add).to_string(),
        informer.objects.to_string(),
        informer.unreadable.to_string(),
        informer.events.to_string(),
        informer.relists.to_string(),
    ]
}

fn webhooks(Webhooks { hooks, certificate_expires, .. }: &Webhooks, now: i64) -> String {
    let row = |hook: &Webhook| {
        let [busy, calls, denials, failures] =
            [hook.in_flight, hook.calls, hook.denials, hook.failures].map(|count| count.to_string());
        [hook.name.clone(), busy, calls, denials, failures]
    };
    let certificate = match certificate_expires.map(|at| at.saturating_sub(now)) {
        None => "There is no certificate yet".to_owned(),
        Some(..0) => "The certificate has expired".to_owned(),
        Some(millis) => format!("The certificate expires in {}", duration(millis)),
    };
    format!("{}{certificate}.\n", table(["WEBHOOK", "BUSY", "CALLS", "DENIED", "FAILED"], hooks.iter().map(row)))
}

fn incidents(snapshot: &Snapshot) -> impl Iterator<Item = [String; 3]> {
    let row = |name: &str, incident: &Option<Incident>| {
        let Incident { at, message } = incident.as_ref()?;
        Some([name.to_owned(), duration(snapshot.now.saturating_sub(*at)), message.clone()])
    };
    let elector = snapshot.election.iter().map(|election| &election.actor);
    let controllers = snapshot.controllers.iter().map(|each| &each.actor);
    let informers = snapshot.informers.iter().flat_map(|each| &each.actors);
    let crashes =
        elector.chain(controllers).chain(informers).filter_map(move |actor| row(&actor.name, &actor.last_crash));
    let panics = snapshot.controllers.iter().filter_map(move |each| {
        // A 0.1.0 manager has one field for both.
        let of_either = each.actor.last_panic.as_ref().filter(|_| each.actor.last_crash.is_none());
        match &each.last_reconcile_panic {
            None => row(&each.name, &of_either.cloned()),
            panic => row(&format!("reconcile of {}", each.name), panic),
        }
    });
    let errors = snapshot.informers.iter().filter_map(move |each| {
        row(&format!("informer of {}", qualified(&each.resource, each.cluster.as_deref())), &each.last_error)
    });
    let webhooks = snapshot.webhooks.iter().flat_map(move |Webhooks { server, certificates, error, hooks, .. }| {
        let own = [(server, &server.last_crash), (certificates, &certificates.last_crash), (certificates, error)];
        let own = own.into_iter().filter_map(move |(actor, incident)| row(&actor.name, incident));
        own.chain(hooks.iter().filter_map(move |hook| row(&hook.name, &hook.last_failure)))
    });
    crashes.chain(panics).chain(errors).chain(webhooks)
}

fn key(key: &KeyState, now: i64) -> [String; 8] {
    let state = match key.state {
        _ if key.contested => "contested",
        Trouble::Failing => "failing",
        Trouble::Terminal => "terminal",
        Trouble::Waiting => "waiting",
        Trouble::Paused => "paused",
    };
    let next_run = match key.next_run.map(|at| at.saturating_sub(now)) {
        None => "on a change".into(),
        Some(..500) => "now".into(),
        Some(millis) => format!("in {}", duration(millis)),
    };
    let waits = key.waiting_for.iter().map(|what| format!("waits for {what}"));
    let why: Vec<_> = key.error.iter().cloned().chain(waits).collect();
    [
        key.key.clone(),
        key.controller.clone(),
        state.into(),
        duration(now.saturating_sub(key.since)),
        key.attempts.to_string(),
        next_run,
        key.trace_id.clone().unwrap_or_else(|| "-".into()),
        why.join("; "),
    ]
}

fn footer(snapshot: &Snapshot) -> String {
    let (shown, matching, total) = (snapshot.keys.len(), snapshot.keys_matching, snapshot.keys_total);
    if let Some(Election { leading: false, holder, .. }) = &snapshot.election {
        let leader = holder.as_ref().map(|holder| format!(", {holder},")).unwrap_or_default();
        return format!("Only the leader{leader} knows which keys are failing or waiting.");
    }
    if total == 0 {
        return "No key is failing or waiting.".into();
    }
    let mut line = format!("Failing or waiting keys: {total}.");
    if matching < total {
        line += &format!(" Matching the search: {matching}.");
    }
    if shown < matching {
        line += &format!(" The first {shown} are shown.");
    }
    if let Some(url) = &snapshot.trace_url {
        line += &format!(" Traces: {url}");
    }
    line
}

fn duration(millis: i64) -> String {
    match millis.max(0).saturating_add(500) / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn latency(millis: f64) -> String {
    if millis < 1000.0 { format!("{millis:.0}ms") } else { format!("{:.1}s", millis / 1000.0) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_part_of_a_snapshot_has_its_row() {
        let actor = |name| json!({ "name": name, "running": true, "degraded": false, "restarts": 0 });
        let snapshot = json!({
            "program": "troupe", "version": "1.0.0", "now": 600_000, "started": 0,
            "traceUrl": "http://jaeger/trace/{id}",
            "election": { "lease": "ops/troupe", "identity": "a", "leading": true, "since": 570_000, "actor": actor("elector") },
            "informers": [{
                "resource": "nodes", "state": "unsynced", "objects": 3, "unreadable": 1, "events": 9, "relists": 2,
                "lastError": { "at": 598_000, "message": "forbidden" }, "actors": [actor("informer of nodes")],
            }],
            "controllers": [{
                "name": "pool", "kind": "Node", "state": "working", "wokenBy": ["nodes"], "reads": [],
                "actor": { "name": "pool", "running": true, "degraded": true, "restarts": 6, "lastPanic": { "at": 0, "message": "a\nb" } },
                "workers": 4, "running": 1, "fresh": 2, "backlog": 3, "delayed": 7, "reconciles": 80, "errors": 8, "overflows": 0,
                "history": [{ "at": 0, "depth": 40, "reconciles": 1, "errors": 0, "waitMs": 1500.0, "workMs": 12.2 }],
            }],
            "keys": [
                { "controller": "pool", "key": "n1", "state": "failing", "error": "\u{1b}[2J\u{202e}", "attempts": 8, "since": 590_000, "nextRun": 604_000, "traceId": "ab" },
                { "controller": "pool", "key": "n2", "state": "waiting", "waitingFor": "a pool", "attempts": 0, "since": 0 },
            ],
            "keysMatching": 3, "keysTotal": 5,
        });
        let expected = r"troupe 1.0.0, up 10m. This replica leads: a has held ops/troupe for 30s.

CONTROLLER  STATE     RESTARTS  BUSY  READY  DELAYED  RECONCILES  ERRORS  PEAK-DEPTH  PEAK-WAIT  PEAK-WORK
pool        degraded  6         1/4   5      7        80          8       40          1.5s       12ms

INFORMER  STATE     RESTARTS  OBJECTS  UNREADABLE  EVENTS  RELISTS
nodes     unsynced  0         3        1           9       2

ACTOR              AGO  LAST PANIC OR ERROR
pool               10m  a\u000ab
informer of nodes  2s   forbidden

KEY  CONTROLLER  STATE    FOR  ATTEMPTS  NEXT-RUN     TRACE  WHY
n1   pool        failing  10s  8         in 4s        ab     \u001b[2J\u202e
n2   pool        waiting  10m  0         on a change  -      waits for a pool

Failing or waiting keys: 5. Matching the search: 3. The first 2 are shown. Traces: http://jaeger/trace/{id}
";
        assert_eq!(render(&serde_json::from_value(snapshot).unwrap()), expected);
    }
}
