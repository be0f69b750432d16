//! Starts, probes, stops and restarts one container.

mod command;
mod environment;
mod files;
mod image;
mod probe;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStatus,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use self::command::Invocation;
use self::files::Files;
use self::image::Image;
use self::probe::Probes;
use super::dns::Resolver;
use super::pod::PodContext;
use super::sources::Sources;
use super::status::waiting;
use crate::host::process::{Process, Signal};
use crate::node::api::{now, seconds};

// A kubelet waits from 10 s to 5 min, which would only slow a demo down.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const EXIT_POLL: Duration = Duration::from_millis(100);
/// The longest termination message, in bytes, as under a kubelet.
const LAST_WORDS: u64 = 2048;

pub(super) struct ContainerRunner<'a> {
    cx: &'a PodContext,
    container: &'a Container,
    resolver: &'a Result<Resolver>,
    sources: Sources,
    files: Files,
    backoff: Duration,
}

/// Why a container cannot start yet, under the reason that a kubelet would give.
type StartError = (&'static str, anyhow::Error);

impl<'a> ContainerRunner<'a> {
    pub(super) fn new(
        cx: &'a PodContext,
        container: &'a Container,
        sources: Sources,
        resolver: &'a Result<Resolver>,
    ) -> Self {
        let files = Files::new(cx.folder.join("containers").join(&container.name));
        Self { cx, container, resolver, sources, files, backoff: FIRST_BACKOFF }
    }

    /// Runs an init container until it succeeds, and says whether it did.
    pub(super) async fn initialize(mut self) -> bool {
        let retries = self.cx.spec.restart_policy.as_deref() != Some("Never");
        let succeeded = self.repeat(|succeeded| retries && !succeeded, false).await;
        self.update(|status| status.ready = succeeded);
        succeeded
    }

    /// Runs a container as long as the restart policy says, and says whether it ended well.
    pub(super) async fn run(mut self) -> bool {
        let policy = self.cx.spec.restart_policy.as_deref();
        let restarts = |succeeded: bool| match policy {
            Some("Never") => false,
            Some("OnFailure") => !succeeded,
            _ => true,
        };
        self.repeat(restarts, true).await
    }

    async fn repeat(&mut self, restarts: impl Fn(bool) -> bool, serves: bool) -> bool {
        let cx = self.cx;
        loop {
            let (process, image) = tokio::select! {
                biased;
                _ = cx.deleted() => return false,
                started = self.start() => started,
            };
            let started = Instant::now();
            let succeeded = self.supervise(&process, image, serves).await;
            drop(process);
            if cx.is_deleted() || !restarts(succeeded) {
                return succeeded;
            }
            self.update(|status| {
                status.last_state = status.state.take();
                status.state = waiting("CrashLoopBackOff", None);
            });
            if started.elapsed() > LONGEST_BACKOFF {
                self.backoff = FIRST_BACKOFF;
            }
            let _ = timeout(self.next_backoff(), cx.deleted()).await;
        }
    }

    fn next_backoff(&mut self) -> Duration {
        let longer = LONGEST_BACKOFF.min(self.backoff * 2);
        std::mem::replace(&mut self.backoff, longer)
    }

    /// Tries until the program runs, showing what stands in its way meanwhile.
    async fn start(&mut self) -> (Arc<Mutex<Process>>, Image) {
        self.sources.synced().await;
        loop {
            match self.try_start().await {
                Ok(started) => return started,
                Err((reason, error)) => {
                    self.update(|status| status.state = waiting(reason, Some(format!("{error:#}"))));
                    let _ = timeout(self.next_backoff(), self.sources.changed()).await;
                }
            }
        }
    }

    async fn try_start(&mut self) -> Result<(Arc<Mutex<Process>>, Image), StartError> {
        let (cx, container) = (self.cx, self.container);
        let pull = |error| ("ErrImagePull", error);
        let configure = |error| ("CreateContainerConfigError", error);
        let image =
            Image::parse(container.image.as_deref().unwrap_or_default(), &cx.node.layout.images).map_err(pull)?;
        let folder = image.fetch().await.map_err(pull)?;
        let mounted = self.files.mount(cx, container, &self.sources).await;
        mounted.map_err(|error| ("ContainerCreating", error))?;
        probe::check_supported(container).map_err(configure)?;
        let variables = environment::of(cx, container, &self.sources).map_err(configure)?;
        let invocation = Invocation::new(&image, container, variables).map_err(configure)?;
        let invocation = invocation.localize(cx.address, self.files.root()).map_err(configure)?;
        let process = self.spawn(&folder, &invocation);
        Ok((process.map_err(|error| ("RunContainerError", error))?, image))
    }

    fn spawn(&self, folder: &Path, invocation: &Invocation) -> Result<Arc<Mutex<Process>>> {
        let PodContext { node, pod, namespace, .. } = self.cx;
        let resolver = self.resolver.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        fs::create_dir_all(node.layout.pod_logs(namespace, &pod.name_any()))?;
        let stdout = File::options().create(true).append(true).open(self.log())?;
        let stderr = stdout.try_clone()?;
        let process = Process::spawn(folder.join(&invocation.program), |command| {
            command
                .args(&invocation.arguments)
                .env_clear()
                .env("HOSTNAME", pod.name_any())
                .envs(&invocation.variables)
                .envs(resolver.variables())
                .current_dir(self.files.root().path())
                .stdout(stdout)
                .stderr(stderr);
        });
        let process = Arc::new(Mutex::new(process.context("cannot start the program")?));
        node.processes.add(namespace.clone(), pod.name_any(), &process);
        Ok(process)
    }

    fn log(&self) -> PathBuf {
        let PodContext { node, pod, namespace, .. } = self.cx;
        node.layout.pod_logs(namespace, &pod.name_any()).join(format!("{}.log", self.container.name))
    }

    /// The end of the log, if the container asks for that as its termination message.
    fn last_words(&self) -> Option<String> {
        self.container.termination_message_policy.as_ref().filter(|policy| *policy == "FallbackToLogsOnError")?;
        let (mut log, mut end) = (File::open(self.log()).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(LAST_WORDS))).ok()?;
        log.read_to_end(&mut end).ok()?;
        Some(String::from_utf8_lossy(&end).into_owned())
    }

    /// Stays with a process until it has ended, and says whether it ended well.
    async fn supervise(&mut self, process: &Mutex<Process>, image: Image, serves: bool) -> bool {
        let (cx, container) = (self.cx, self.container);
        let (id, started_at) = (format!("process://{}", process.lock().id()), Some(now()));
        self.update(|status| {
            status.restart_count += i32::from(status.container_id.is_some());
            status.container_id = Some(id);
            status.state = Some(ContainerState {
                running: Some(ContainerStateRunning { started_at: started_at.clone() }),
                ..ContainerState::default()
            });
        });

        let probes = Probes { cx, container, image };
        let show_ready = |ready| {
            update(cx, container, |status| {
                (status.started, status.ready) = (Some(true), ready && serves);
            });
        };
        let (grace, message) = tokio::select! {
            _ = exit_code(process) => (Duration::ZERO, None),
            grace = cx.deleted() => (grace, None),
            failure = probes.until_failed(show_ready) => {
                let grace = cx.spec.termination_grace_period_seconds.unwrap_or_default();
                (seconds(grace), Some(format!("{failure:#}")))
            }
            never = self.refresh_files() => match never {},
        };
        self.update(|status| status.ready = false);
        let _ = process.lock().signal(Signal::Terminate);
        if timeout(grace, exit_code(process)).await.is_err() {
            let _ = process.lock().signal(Signal::Kill);
        }

        let exit_code = exit_code(process).await;
        let terminated = ContainerStateTerminated {
            exit_code,
            reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.into()),
            message: message.or_else(|| self.last_words().filter(|_| exit_code != 0)),
            started_at,
            finished_at: Some(now()),
            ..ContainerStateTerminated::default()
        };
        self.update(|status| {
            status.started = Some(false);
            status.state = Some(ContainerState { terminated: Some(terminated), ..ContainerState::default() });
        });
        exit_code == 0
    }

    /// As under a kubelet, the files of a Secret that has gone stay as they are.
    async fn refresh_files(&mut self) -> std::convert::Infallible {
        loop {
            self.sources.changed().await;
            if let Err(error) = self.files.project(self.cx, self.container, &self.sources) {
                let pod = self.cx.pod.name_any();
                self.cx.node.log.failed(format_args!("update the files of {pod}"), error);
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut ContainerStatus)) {
        update(self.cx, self.container, change);
    }
}

fn update(cx: &PodContext, container: &Container, change: impl FnOnce(&mut ContainerStatus)) {
    cx.state.send_if_modified(|state| {
        state.container(&container.name).is_some_and(|status| {
            let before = status.clone();
            change(status);
            *status != before
        })
    });
}

/// Waits for the process to end. A signal counts as it does in a shell.
async fn exit_code(process: &Mutex<Process>) -> i32 {
    loop {
        let status = process.lock().try_wait();
        match status {
            Ok(Some(status)) => return status.code().unwrap_or(128 + status.signal().unwrap_or(0)),
            Ok(None) => sleep(EXIT_POLL).await,
            Err(_) => return 128,
        }
    }
}
