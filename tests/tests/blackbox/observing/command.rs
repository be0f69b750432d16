//! The `status` command.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tokio::process::Command;
use troupe_tests::{Cluster, Fleet, Lease, binary, kinds::DAEMON};

use super::{address, heckle, rehearsal, snapshot_where, wait_for_keys};

const NAME: &str = "\u{1b}[2Jname";
const ERROR: &str = "\u{1b}]0;title\u{7} \u{9b}31m \u{7f} \u{202e}reversed";

/// The exit status, standard output and standard error.
async fn status(variable: &str, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(binary("troupe"));
    command.env_clear().env("TROUPE_STATUS_BIND_ADDRESS", variable);
    let output = command.arg("status").args(args).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[tokio::test]
async fn status_prints_the_snapshot_and_nothing_that_a_terminal_would_obey() {
    let cluster = Cluster::shared().await;
    let replica = rehearsal(&cluster).elected(Lease::LONG);
    let leader = replica.start();
    heckle(&cluster, NAME, "fail", ERROR).await;
    heckle(&cluster, "patient", "wait", "tea & a sign").await;
    wait_for_keys(&leader, 2).await;
    let at = address(&leader, "status").await;

    let (code, table, _) = status(&at, &[]).await;
    assert_eq!(code, 0);
    for part in ["This replica leads", r"/\u001b[2Jname", r"\u202ereversed", "waits for tea & a sign"] {
        assert!(table.contains(part), "{part} in {table}");
    }
    let (_, json, _) = status("0", &["-o", "json", "--status-bind-address", &at]).await;
    let key = &serde_json::from_str::<Value>(&json).unwrap()["keys"][0];
    assert_eq!(key["key"], format!("{}/{NAME}", cluster.namespace()));
    assert_eq!(key["error"], ERROR);
    for text in [table, json] {
        assert!(text.chars().all(|c| matches!(c, '\n' | ' '..='~')), "{text:?}");
    }
    let (_, found, _) = status(&at, &["tea & a"]).await;
    assert!(found.contains("patient") && !found.contains("2Jname"), "{found}");

    let standby = replica.start();
    snapshot_where(&standby, "the holder", |snapshot| snapshot["election"]["holder"].is_string()).await;
    let identity = leader.wait_for_log("became leader").await["identity"].take();
    let (_, table, _) = status(&address(&standby, "status").await, &[]).await;
    let identity = identity.as_str().unwrap();
    assert!(table.contains(&format!("stands by: {identity} holds")), "{table}");
    assert!(table.contains(&format!("Only the leader, {identity}, knows")), "{table}");
}

#[tokio::test]
async fn status_says_why_an_invalid_daemon_is_stuck() {
    let fleet = Fleet::new(Cluster::shared().await, 1).await;
    let spoil = json!({ "metadata": { "annotations": { "troupe.dev/max-unavailable-pools": "lots" } } });
    fleet.patch(DAEMON, "web", spoil).await;
    let manager = fleet.replica().start();
    wait_for_keys(&manager, 1).await;
    let (_, table, _) = status(&address(&manager, "status").await, &["web"]).await;
    assert!(table.contains("waits for a valid spec") && table.contains("lots"), "{table}");
}

#[tokio::test]
async fn status_says_in_one_line_why_it_has_no_answer() {
    // Bound, so that it stays ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let answering = |reply: &'static str| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(reply.as_bytes()).unwrap();
        });
        address
    };
    for (address, code, complaint) in [
        (closed.local_addr().unwrap().to_string(), 1, "Connection refused"),
        (answering("HTTP/1.0 404 Not Found\r\n\r\n"), 1, "404 Not Found"),
        (answering("HTTP/1.0 200 OK\r\n\r\n<html>"), 1, "not a snapshot"),
        ("0".into(), 2, "TROUPE_STATUS_BIND_ADDRESS"),
        ("8082".into(), 2, "is not an address"),
    ] {
        let (status, stdout, stderr) = status(&address, &[]).await;
        assert_eq!((status, stdout.as_str(), stderr.lines().count()), (code, "", 1), "{stderr}");
        assert!(stderr.contains(complaint), "{stderr}");
    }
}
