//! Child processes that cannot outlive this one.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, waitid};

/// A shell script that forks a watchdog and then execs the program. The watchdog reads a pipe that only we hold, so it
/// wakes however we die. It kills its own process group, whose ID cannot have been reused. The trap is needed because
/// the kernel sends SIGHUP to an orphaned group that has a stopped member.
const TETHER: &str = r#"
exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"#;

/// A signal for [`Process::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGINT`, as Ctrl-C sends it.
    Interrupt,
    /// `SIGTERM`: asks the process to end.
    Terminate,
    /// `SIGKILL`: ends it at once.
    Kill,
    /// `SIGSTOP`: freezes it.
    Stop,
    /// `SIGCONT`: thaws it.
    Continue,
}

/// A child process that is killed, with its own children, when this value is dropped or this
/// process dies. It has its own process group, so a terminal's Ctrl-C does not reach it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    _tether: Option<ChildStdin>,
}

impl Process {
    /// Starts `program`, with the arguments, environment and output that `configure` sets. Its
    /// standard input is empty. A program that cannot be run ends with status 126 or 127.
    pub fn spawn(program: impl AsRef<OsStr>, configure: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", TETHER, "sh"]).arg(program);
        configure(&mut command);
        let mut child = command.stdin(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { _tether: child.stdin.take(), child })
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless the process has ended. After [`Signal::Stop`] it is frozen by the
    /// time that this returns.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        use rustix::process::Signal as Raw;
        if self.child.try_wait()?.is_some() {
            return Ok(());
        }
        let pid = Pid::from_child(&self.child);
        let raw = match signal {
            Signal::Interrupt => Raw::INT,
            Signal::Terminate => Raw::TERM,
            Signal::Kill => Raw::KILL,
            Signal::Stop => Raw::STOP,
            Signal::Continue => Raw::CONT,
        };
        kill_process(pid, raw)?;
        if signal == Signal::Stop {
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options))?;
        }
        Ok(())
    }

    /// How the process ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Waits for the process to end.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        // Tokio's own children belong to the runtime that spawned them, so this one is polled.
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Reaping it here frees its ports and files for whatever starts next.
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};

    use super::*;

    /// A process and its child, and a pipe that ends only when both have.
    fn family() -> (Process, impl Read) {
        let (reader, writer) = io::pipe().unwrap();
        let process = Process::spawn("sh", |command| {
            command.args(["-c", "sleep 600 & echo started; wait"]).stdout(writer);
        })
        .unwrap();
        let mut reader = BufReader::new(reader);
        reader.read_line(&mut String::new()).unwrap();
        (process, reader)
    }

    #[test]
    fn dropping_a_process_ends_its_children_too() {
        let (process, mut output) = family();
        drop(process);
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }

    #[test]
    fn a_frozen_process_ends_when_its_owner_lets_go_of_the_pipe() {
        let (mut process, mut output) = family();
        process.signal(Signal::Stop).unwrap();
        process._tether = None;
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }

    #[tokio::test]
    async fn arguments_and_exit_status_pass_through_unchanged() {
        let mut process = Process::spawn("sh", |command| {
            command.args(["-c", r#"[ "$0" = '$(a) b; *' ] && exit 7"#, "$(a) b; *"]);
        })
        .unwrap();
        assert_eq!(process.wait().await.unwrap().code(), Some(7));
    }
}
