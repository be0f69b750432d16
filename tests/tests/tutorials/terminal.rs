//! The reader's shell, in a folder of its own.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use troupe_sandbox::Process;
use troupe_tests::{Signal, binary, eventually_within, pinned};

use crate::page::{Ending, Step};
use crate::{ROOT, output};

/// A command may have to fetch Kubernetes first.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Terminal {
    running: Vec<Process>,
    folder: TempDir,
}

impl Terminal {
    /// Its folder passes both for the root of a clone and for the folder that holds one.
    pub async fn open() -> Self {
        let terminal = Self { running: Vec::new(), folder: TempDir::new().unwrap() };
        for folder in ["bin", "work"] {
            fs::create_dir(terminal.path(folder)).unwrap();
        }
        for (name, target) in [("deploy", "deploy"), ("docs", "docs"), ("troupe", ".")] {
            symlink(Path::new(ROOT).join(target), terminal.path("work").join(name)).unwrap();
        }
        terminal.install("troupe", &binary("troupe"));
        terminal.install("kubectl", &pinned("kubectl", "1.34.3").await.unwrap());
        // A page that forgets to name the demo's kubeconfig must reach no cluster. With an empty one, kubectl would try
        // localhost:8080, so this one is invalid.
        fs::write(terminal.path("no-cluster"), "the page must export KUBECONFIG").unwrap();
        let state = r#"export PATH="$TERMINAL/bin:$PATH" KUBECONFIG="$TERMINAL/no-cluster" KUBECACHEDIR="$TERMINAL""#;
        fs::write(terminal.path("state"), state).unwrap();
        fs::write(terminal.path("pwd"), terminal.path("work").as_os_str().as_encoded_bytes()).unwrap();
        terminal
    }

    pub fn install(&self, name: &str, program: &Path) {
        symlink(program, self.path("bin").join(name)).unwrap();
    }

    pub fn install_script(&self, name: &str, script: &str) {
        let path = self.path("bin").join(name);
        fs::write(&path, script).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    pub async fn run(&mut self, step: &Step) {
        let what = format!("line {}, `{}`", step.line, step.command);
        if step.ending == Ending::KeepsRunning {
            let mut process = self.spawn(step, &format!("exec {}", step.command));
            eventually_within(PATIENCE, &what, async || {
                assert!(process.try_wait()?.is_none(), "{what} ended:\n{}", self.printed(step));
                self.compare(step)
            })
            .await;
            self.running.push(process);
        } else if step.only_looks() {
            eventually_within(PATIENCE, &what, async || self.run_once(step).await).await;
        } else if let Err(error) = self.run_once(step).await {
            panic!("{what}: {error}");
        }
    }

    /// Presses Ctrl-C for what is still running, the newest first.
    pub async fn close(mut self) {
        while let Some(mut process) = self.running.pop() {
            process.signal(Signal::Interrupt).unwrap();
            let status = tokio::time::timeout(PATIENCE, process.wait()).await.expect("it ends").unwrap();
            assert!(status.success(), "{status}");
        }
    }

    /// The variables and the working folder carry over to the next command.
    async fn run_once(&self, step: &Step) -> Result<()> {
        let save = r#"trap 'export -p > "$TERMINAL/state"; pwd > "$TERMINAL/pwd"' EXIT"#;
        let mut process = self.spawn(step, &format!("{save}; set -a\n{}", step.command));
        let status = tokio::time::timeout(PATIENCE, process.wait()).await??;
        let wanted = i32::from(step.ending == Ending::ExitsWith1);
        ensure!(status.code() == Some(wanted), "it ended with {status}, and printed:\n{}", self.printed(step));
        self.compare(step)
    }

    fn spawn(&self, step: &Step, script: &str) -> Process {
        let script = format!(r#". "$TERMINAL/state"; cd "$(cat "$TERMINAL/pwd")" || exit 2; {script}"#);
        let log = File::create(self.log(step)).unwrap();
        let process = Process::spawn("/bin/sh", |command| {
            command.args(["-c", &script]).stdout(log.try_clone().unwrap()).stderr(log);
            for (name, _) in std::env::vars_os() {
                if ["TROUPE_", "KUBERNETES_", "RUST_LOG"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
                    command.env_remove(name);
                }
            }
            command.env("TERMINAL", self.folder.path()).env("NO_COLOR", "1").env("KUBERC", "off");
        });
        process.unwrap()
    }

    fn compare(&self, step: &Step) -> Result<()> {
        let printed = self.printed(step);
        ensure!(output::matches(&step.output, &printed), "the page shows:\n{}but it printed:\n{printed}", step.output);
        Ok(())
    }

    fn printed(&self, step: &Step) -> String {
        String::from_utf8_lossy(&fs::read(self.log(step)).unwrap()).into()
    }

    fn log(&self, step: &Step) -> PathBuf {
        self.path(&format!("line-{}.log", step.line))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
