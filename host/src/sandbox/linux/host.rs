//! The host's end of a cell.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use super::backend::Backend;
use super::bubblewrap::{self, Extras};
use super::landlock::{self, Files, Grants};
use super::wire::{self, Address, Request, Setup};
use crate::config::{Config, Network, blocking, random_id, random_token};
use crate::sandbox::caches::Overlay;
use crate::sandbox::folders::{self, Slot};
use crate::sandbox::places::control_sockets;
use crate::sandbox::policy::Policy;
use crate::sandbox::variables::Variables;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Cell {
    keeper: Child,
    address: Address,
    /// The keeper says here when it is ready, and when it has ended the others.
    complaints: BufReader<ChildStderr>,
}

impl Cell {
    /// Returns the runner too, and adds what that needs to `env`.
    pub async fn start(
        backend: &Backend,
        config: &Arc<Config>,
        policy: &Arc<Policy>,
        (overlays, caches): (Vec<Overlay>, Option<PathBuf>),
        env: &mut Variables,
    ) -> anyhow::Result<(Self, Option<Vec<String>>)> {
        let (backend, known, policy) = (backend.clone(), config.clone(), policy.clone());
        let plan = blocking(move || {
            let (sockets, ours) = (policy.sockets.clone(), &known.dirs.program);
            let Backend::Bubblewrap { program, .. } = backend else {
                let can_bind =
                    policy.network == Network::On || landlock::version() >= landlock::FOR_TCP;
                ensure!(
                    can_bind,
                    "this kernel cannot keep commands off the network: install bubblewrap"
                );
                let files = Files::of(&policy, caches);
                let has_temp =
                    folders::temporary(&known).last().is_some_and(|it| files.writable.contains(it));
                return Ok((
                    Command::new(ours),
                    Grants { files: Some(files), sockets },
                    (!has_temp).then(|| policy.scratch.clone()),
                ));
            };
            let mut barred = control_sockets(&known);
            barred.retain(|socket| !sockets.iter().any(|allowed| socket.starts_with(allowed)));
            let extras = Extras { overlays, caches, sockets: barred, keeper: ours.clone() };
            let mut command = Command::new(program);
            command.args(bubblewrap::arguments(&policy, &extras)?).arg(ours);
            Ok((command, Grants { files: None, sockets }, None))
        });
        let (mut command, grants, temp) = plan.await?;
        command.env_clear().env("HOME", &config.dirs.home);
        let cell = timeout(PATIENCE, Self::spawn(command, grants))
            .await
            .context("the sandbox did not start in time")??;
        env.extend(temp.map(|path| ("TMPDIR".into(), path.to_string_lossy().into())));
        env.insert(wire::VARIABLE.into(), serde_json::to_string(&cell.address)?);
        Ok((cell, Some(vec![config.dirs.program.to_string_lossy().into(), wire::RUNNER.into()])))
    }

    async fn spawn(mut command: Command, grants: Grants) -> anyhow::Result<Self> {
        let address = Address { name: random_id("dsh-mcp-cell"), token: random_token() };
        let listener = OwnedFd::from(UnixListener::bind_addr(&address.socket()?)?);
        command
            .arg(wire::KEEPER)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(listener)
            .stderr(Stdio::piped());
        // A terminal's signals must reach only the host, which ends a run in order.
        let mut keeper = command.process_group(0).spawn().context("the sandbox did not start")?;
        drop(command);
        let mut setup = Vec::new();
        wire::send(&mut setup, &Setup { token: address.token.clone(), grants })?;
        // If it has failed already, its complaint says why.
        let _ = keeper.stdin.as_mut().context("it is piped")?.write_all(&setup).await;
        let (mut complaints, mut said) =
            (BufReader::new(keeper.stderr.take().context("it is piped")?), String::new());
        while complaints.read_line(&mut said).await? > 0 {
            if said.lines().last() == Some(wire::READY) {
                return Ok(Self { keeper, address, complaints });
            }
        }
        bail!("the sandbox did not start ({})", said.trim())
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.keeper.try_wait(), Ok(None))
    }

    pub async fn background(&self) -> Option<impl Future<Output = ()> + use<>> {
        let stream = self.address.ask(Request::Background).ok()?;
        let mut stream = stream
            .set_nonblocking(true)
            .and_then(|()| tokio::net::UnixStream::from_std(stream))
            .ok()?;
        timeout(PATIENCE, stream.read_u8()).await.ok()?.ok()?;
        Some(async move { drop(stream.read_u8().await) })
    }

    /// Returns once its processes are gone. Taking its mounts down can wait for the disk, and
    /// `slots` are in use until then.
    pub async fn close(mut self, slots: Vec<Slot>) {
        drop(self.keeper.stdin.take());
        if timeout(PATIENCE, self.complaints.read_line(&mut String::new())).await.is_err() {
            let _ = self.keeper.start_kill();
        }
        tokio::spawn(async move {
            let _ = self.keeper.wait().await;
            blocking(move || drop(slots)).await;
        });
    }
}
