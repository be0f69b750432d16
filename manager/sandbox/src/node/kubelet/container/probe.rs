//! A container's startup, readiness and liveness probes.

use std::future::pending;
use std::net::SocketAddrV4;

use anyhow::{Context, Error, Result, ensure};
use http::Request;
use k8s_openapi::api::core::v1::{Container, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tokio::net::TcpStream;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::image::Image;
use crate::node::api::seconds;
use crate::node::kubelet::pod::PodContext;
use crate::node::routes::port_of;

pub(super) fn check_supported(container: &Container) -> Result<()> {
    let probes = [&container.startup_probe, &container.readiness_probe, &container.liveness_probe];
    let mut probes = probes.into_iter().flatten();
    ensure!(
        probes.all(|probe| probe.http_get.is_some() || probe.tcp_socket.is_some()),
        "a local node has only httpGet and tcpSocket probes"
    );
    Ok(())
}

pub(super) struct Probes<'a> {
    pub(super) cx: &'a PodContext,
    pub(super) container: &'a Container,
    pub(super) image: Image,
}

impl Probes<'_> {
    /// Reports readiness from the moment that the container has started, and returns when it is to
    /// be killed.
    pub(super) async fn until_failed(&self, show_ready: impl Fn(bool)) -> Error {
        let container = self.container;
        if let Some(probe) = &container.startup_probe
            && let Err(error) = self.verdict(probe, Some).await
        {
            return error.context("the startup probe failed");
        }
        show_ready(container.readiness_probe.is_none());
        let readiness = async {
            let Some(probe) = &container.readiness_probe else {
                return pending().await;
            };
            let show = |verdict: Result<()>| {
                show_ready(verdict.is_ok());
                None
            };
            self.verdict(probe, show).await
        };
        let liveness = async {
            let Some(probe) = &container.liveness_probe else {
                return pending().await;
            };
            self.verdict(probe, Result::err).await.context("the liveness probe failed")
        };
        tokio::select! {
            error = readiness => error,
            error = liveness => error,
        }
    }

    /// Probes until `conclude` makes something of a result that has reached its threshold.
    async fn verdict<T>(&self, probe: &Probe, conclude: impl Fn(Result<()>) -> Option<T>) -> T {
        sleep(seconds(probe.initial_delay_seconds.unwrap_or(0))).await;
        let mut ticks = interval(seconds(probe.period_seconds.unwrap_or(10).max(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut passed, mut run) = (false, 0);
        loop {
            ticks.tick().await;
            let result = timeout(seconds(probe.timeout_seconds.unwrap_or(1)), self.ask(probe)).await;
            let result = result.context("no answer in time").flatten();
            run = if result.is_ok() == passed { run + 1 } else { 1 };
            passed = result.is_ok();
            let threshold = if passed { probe.success_threshold } else { probe.failure_threshold };
            if run >= threshold.unwrap_or(1)
                && let Some(conclusion) = conclude(result)
            {
                return conclusion;
            }
        }
    }

    /// Always asks the Pod's own address, which also stands for its `localhost`.
    async fn ask(&self, probe: &Probe) -> Result<()> {
        if let Some(socket) = &probe.tcp_socket {
            TcpStream::connect(self.address(&socket.port)?).await?;
        }
        if let Some(get) = &probe.http_get {
            let scheme = get.scheme.as_deref().unwrap_or("HTTP").to_lowercase();
            let path = self.image.probe_path(get.path.as_deref().unwrap_or_default().trim_start_matches('/'));
            let url = format!("{scheme}://{}/{path}", self.address(&get.port)?);
            let headers = get.http_headers.iter().flatten();
            let request =
                headers.fold(Request::get(url), |request, header| request.header(&header.name, &header.value));
            let answer = self.cx.node.prober.send(request, Vec::new()).await.map_err(Error::msg)?;
            ensure!(answer.status().as_u16() < 400, "/{path} answered {}", answer.status());
        }
        Ok(())
    }

    fn address(&self, port: &IntOrString) -> Result<SocketAddrV4> {
        let port = port_of(std::slice::from_ref(self.container), port);
        let port = port.context("the container has no such port")?;
        Ok(SocketAddrV4::new(self.cx.address, port))
    }
}
