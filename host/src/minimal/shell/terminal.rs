//! One bash on a pseudo-terminal.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::capture::Capture;
use crate::config::Config;
use crate::minimal::bytes_to_keep;

const END_OF_FILE: &[u8] = b"\x04";
/// Fewer than a terminal's input queue holds, so that typing them never blocks.
const MOST_ENDS_OF_FILE: u32 = 500;
const PAUSE: Duration = Duration::from_millis(20);
/// How long a dead shell's last output may take, when a daemon keeps the terminal open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Nobody is there to page, to edit or to see colours.
const UNATTENDED: [(&str, &str); 4] =
    [("TERM", "dumb"), ("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_EDITOR", "true")];

pub enum Ending {
    Finished(u32),
    ShellExited(u32),
    TimedOut,
}

#[derive(Default)]
struct Screen {
    capture: Option<Capture>,
    closed: bool,
}

pub struct Terminal {
    /// Taken only by `drop`.
    supervisor: Option<Box<dyn Child + Send + Sync>>,
    keyboard: Box<dyn Write + Send>,
    screen: watch::Sender<Screen>,
    #[cfg(windows)]
    _job: super::job::Job,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn open(config: &Config, dir: &Path) -> anyhow::Result<Self> {
        // portable-pty would start in the home directory instead.
        ensure!(dir.is_dir(), "the shell's directory {} does not exist", dir.display());
        let mut command = CommandBuilder::new(find_bash(config, dir)?);
        command.args(["-c", include_str!("supervisor.bash"), "bash", include_str!("prepare.bash")]);
        command.cwd(dir);
        command.env_clear();
        config.env.iter().for_each(|(name, value)| command.env(name, value));
        UNATTENDED.iter().for_each(|(name, value)| command.env(name, value));
        command.env_remove("DSH_MCP_HTTP_TOKEN");

        let size = PtySize { rows: 50, cols: 200, ..PtySize::default() };
        let pty = portable_pty::native_pty_system().openpty(size)?;
        let (reader, mut keyboard) = (pty.master.try_clone_reader()?, pty.master.take_writer()?);
        if cfg!(windows) {
            // ConPTY shows nothing until it has been told where the cursor is.
            keyboard.write_all(b"\x1b[1;1R")?;
        }
        let screen = watch::Sender::default();
        let shown = screen.clone();
        std::thread::Builder::new().spawn(move || read_screen(reader, &shown))?;
        let supervisor = pty.slave.spawn_command(command)?;
        Ok(Self {
            #[cfg(windows)]
            _job: super::job::Job::around(
                supervisor.as_raw_handle().context("the shell is gone")?,
            )?,
            supervisor: Some(supervisor),
            keyboard,
            screen,
            _master: pty.master,
        })
    }

    pub fn exit_code(&mut self) -> Option<u32> {
        Some(self.supervisor.as_mut()?.try_wait().ok()??.exit_code())
    }

    pub async fn run(
        &mut self,
        config: &Config,
        command: &str,
    ) -> anyhow::Result<(Capture, Ending)> {
        // A typed line is limited in length, and control characters in it would act as keys.
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(command.as_bytes())?;
        let path = file.path().to_string_lossy();
        let path = shlex::try_quote(&path)?;
        let mark = format!("{:016x}", getrandom::u64()?);
        let capture = Capture::new(&mark, bytes_to_keep(config));
        self.screen.send_modify(|screen| screen.capture = Some(capture));
        // In raw mode an unread end-of-file stays as a character: the first line end disposes of it.
        let line = format!(
            "\n__dsh_begin {mark} {path}; \\builtin eval -- \"$__dsh_command\"; {{ __dsh_end; }} \
             2>/dev/null\n"
        );
        self.keyboard.write_all(line.as_bytes())?;

        let ending = match config.settings.shell_timeout_ms {
            0 => self.wait().await,
            ms => timeout(Duration::from_millis(ms), self.wait()).await.unwrap_or(Ending::TimedOut),
        };
        let mut capture = None;
        self.screen.send_modify(|screen| capture = screen.capture.take());
        Ok((capture.unwrap_or_default(), ending))
    }

    /// Types end-of-file, ever more seldom, so that a program that asks for input does not hang.
    async fn wait(&mut self) -> Ending {
        let mut screen = self.screen.subscribe();
        let (mut typed, mut next_key) = (0, Instant::now() + PAUSE);
        loop {
            if let Some(status) = screen.borrow_and_update().capture.as_ref().and_then(|c| c.status)
            {
                return Ending::Finished(status);
            }
            if let Some(code) = self.exit_code() {
                let _ = timeout(LAST_OUTPUT, screen.wait_for(|screen| screen.closed)).await;
                return Ending::ShellExited(code);
            }
            if typed < MOST_ENDS_OF_FILE && Instant::now() >= next_key {
                // This fails only if the shell has gone, which the next round sees.
                let _ = self.keyboard.write_all(END_OF_FILE);
                typed += 1;
                next_key = Instant::now() + PAUSE * typed;
            }
            let _ = timeout(PAUSE, screen.changed()).await;
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let running = self.exit_code().is_none();
        if let Some(mut supervisor) = self.supervisor.take().filter(|_| running) {
            // Unlike `Child::kill`, this only hangs up, which leaves it time to end the session.
            let _ = supervisor.clone_killer().kill();
            std::thread::spawn(move || supervisor.wait());
        }
    }
}

/// Reads between commands too, or a background job would block on a full terminal.
fn read_screen(mut reader: impl Read, screen: &watch::Sender<Screen>) {
    let mut buffer = [0; 16 * 1024];
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        screen.send_if_modified(|screen| {
            screen.capture.as_mut().is_some_and(|capture| {
                capture.feed(&buffer[..count]);
                capture.status.is_some()
            })
        });
    }
    screen.send_modify(|screen| screen.closed = true);
}

fn find_bash(config: &Config, dir: &Path) -> anyhow::Result<PathBuf> {
    let name = config.dirs.expand(config.settings.shell.as_deref().unwrap_or(Path::new("bash")));
    which::which_in(&name, config.env.path("PATH"), dir).ok().with_context(|| {
        format!("cannot find {}: set `shell` (or DSH_MCP_SHELL) to a bash", name.display())
    })
}
