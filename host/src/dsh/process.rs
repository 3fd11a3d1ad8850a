//! A worker's process: started apart from our terminal, and ended even if we are killed.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

/// After its stdin closes, DSH needs about 0.3 s to end its commands and itself.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// Our end of its input closes when we die. A frozen worker would never notice that for itself.
#[cfg(unix)]
const WATCHDOG: &str = r#"trap '' HUP; read -r _; tries=0
while kill -0 "$1" && [ $((tries += 1)) -le 30 ]; do sleep 0.1; done
rm -rf "$2"; kill -KILL 0"#;

pub struct Process {
    child: Box<dyn ChildWrapper>,
    watchdog: Option<tokio::process::Child>,
}

impl Process {
    pub fn start(mut command: Command, scratch: &Path) -> io::Result<Self> {
        command.stdin(Stdio::piped());
        let mut command = CommandWrap::from(command);
        // In a group or console of its own, a terminal's signals reach only us, and we stop it in order.
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        {
            use process_wrap::tokio::{CreationFlags, JobObject, KillOnDrop};
            use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;
            command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop).wrap(JobObject);
        }
        let child = command.spawn()?;
        tracing::debug!(pid = child.id(), "worker started");
        Ok(Self { watchdog: child.id().and_then(|id| watchdog(id, scratch)), child })
    }

    pub fn pipes(&mut self) -> (ChildStdin, ChildStdout, ChildStderr) {
        let child = &mut self.child;
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        (stdin, stdout, stderr)
    }

    /// The worker itself, whatever became of those that it started.
    pub async fn exited(&mut self) -> io::Result<std::process::ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Its stdin must be closed: killed first, it would leave its commands running.
    pub async fn end(mut self) -> String {
        let exited = timeout(EXIT_GRACE, self.exited()).await;
        let _ = self.child.start_kill();
        let _ = self.exited().await;
        if let Some(mut watchdog) = self.watchdog {
            let _ = watchdog.kill().await;
        }
        match exited {
            Ok(Ok(status)) => status.to_string(),
            _ => "killed after it stopped answering".into(),
        }
    }
}

#[cfg(unix)]
fn watchdog(worker: u32, scratch: &Path) -> Option<tokio::process::Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG, "dsh-mcp-watchdog", &worker.to_string()]).arg(scratch);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir("/")
        .process_group(worker.cast_signed());
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

/// The job object does this.
#[cfg(windows)]
fn watchdog(_: u32, _: &Path) -> Option<tokio::process::Child> {
    None
}
