//! `/healthz` and `/readyz`, in the format of Kubernetes' own components.

use std::{
    collections::VecDeque, convert::Infallible, fmt::Write, iter, rc::Rc, sync::Arc, time::Duration,
};

use actix::Addr;
use http::{Response, StatusCode, Uri, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinHandle, time::timeout};

use crate::{
    informer::Cache,
    supervisor::{ListDegraded, Supervisor, Threads},
};

const MOST_CONNECTIONS: usize = 128;
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
const LARGEST_REQUEST: usize = 16 << 10;

pub(super) struct Probes {
    pub(super) threads: Threads,
    pub(super) caches: Vec<Arc<Cache>>,
    pub(super) supervisor: Addr<Supervisor>,
}

struct Check {
    name: String,
    failure: Option<&'static str>,
}

impl Check {
    fn new(name: &str, passes: bool, otherwise: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            failure: (!passes).then_some(otherwise),
        }
    }
}

impl Probes {
    pub(super) async fn serve(self, listener: TcpListener) {
        let (probes, mut open) = (Rc::new(self), VecDeque::<JoinHandle<_>>::new());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            // The oldest makes way, so that idle connections cannot lock the kubelet out.
            open.retain(|connection| !connection.is_finished());
            if open.len() == MOST_CONNECTIONS {
                open.pop_front().inspect(JoinHandle::abort);
            }
            let probes = probes.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let probes = probes.clone();
                async move { Ok::<_, Infallible>(probes.answer(request.uri()).await) }
            });
            let mut http = http1::Builder::new();
            http.keep_alive(false).max_buf_size(LARGEST_REQUEST);
            open.push_back(actix::spawn(timeout(
                CONNECTION_LIMIT,
                http.serve_connection(TokioIo::new(stream), service),
            )));
        }
    }

    async fn answer(&self, uri: &Uri) -> Response<String> {
        let path = uri.path().trim_matches('/');
        let (probe, only) = path
            .split_once('/')
            .map_or((path, None), |(probe, check)| (probe, Some(check)));
        let ping = iter::once(Check::new("ping", true, ""));
        let (status, body) = match probe {
            "healthz" => {
                // A restart of the process would not help these, so they are named and fail nothing.
                let degraded = self.supervisor.send(ListDegraded).await.unwrap_or_default();
                let threads = self
                    .threads
                    .responsive()
                    .map(|(name, fine)| Check::new(name, fine, "its thread is stuck"));
                report(
                    probe,
                    ping.chain(threads).collect(),
                    only,
                    uri.query(),
                    &degraded,
                )
            }
            "readyz" => {
                let check = |cache: &Arc<Cache>| {
                    Check::new(&cache.kind.resource, cache.is_warm(), "not listed yet")
                };
                report(
                    probe,
                    ping.chain(self.caches.iter().map(check)).collect(),
                    only,
                    uri.query(),
                    &[],
                )
            }
            _ => not_found(),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(
            header::CONTENT_TYPE,
            header::HeaderValue::from_static("text/plain; charset=utf-8"),
        );
        headers.insert(
            header::X_CONTENT_TYPE_OPTIONS,
            header::HeaderValue::from_static("nosniff"),
        );
        response
    }
}

fn report(
    probe: &str,
    mut checks: Vec<Check>,
    only: Option<&str>,
    query: Option<&str>,
    degraded: &[String],
) -> (StatusCode, String) {
    checks.retain(|check| only.is_none_or(|name| name == check.name));
    if checks.is_empty() {
        return not_found();
    }
    let parameters = || {
        query
            .unwrap_or_default()
            .split('&')
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    };
    let (mut lines, mut passed) = (String::new(), true);
    for Check { name, failure } in &checks {
        _ = match failure {
            _ if parameters().any(|pair| pair == ("exclude", name)) => {
                writeln!(lines, "[+]{name} excluded: ok")
            }
            None => writeln!(lines, "[+]{name} ok"),
            Some(reason) => {
                passed = false;
                writeln!(lines, "[-]{name} failed: {reason}")
            }
        };
    }
    for actor in degraded {
        _ = writeln!(lines, "warn: {actor} is degraded");
    }
    match (passed, parameters().any(|(key, _)| key == "verbose")) {
        (true, false) => (StatusCode::OK, "ok".into()),
        (true, true) => (StatusCode::OK, format!("{lines}{probe} check passed\n")),
        (false, _) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("{lines}{probe} check failed\n"),
        ),
    }
}

fn not_found() -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, "404 page not found\n".into())
}
