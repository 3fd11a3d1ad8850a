use std::path::PathBuf;

/// For the agent and the caller alike: what was refused, and what would allow it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "{0} is kept from runs, as it may hold credentials; the setting `allow_read` would allow \
         it"
    )]
    Read(PathBuf),
    #[error(
        "{0} holds secrets: commands can load it, and file tools need the setting `allow_read`"
    )]
    Sealed(PathBuf),
    #[error(
        "{0} is outside the folders that this run may write; the setting `allow_write` would \
         allow it"
    )]
    Write(PathBuf),
    #[error(
        "{0} cannot be written by a read-only run, which has at most $TMPDIR; dsh_continue with \
         `access` would allow it"
    )]
    ReadOnly(PathBuf),
    #[error(
        "{0} says what runs outside the sandbox, so it cannot be written; the setting \
         `allow_write` would allow it"
    )]
    Guarded(PathBuf),
    #[error(
        "{path} says what runs outside the sandbox and changed during the command, so it was put \
         back; what it held is in {copies}, and the setting `allow_write` would allow it"
    )]
    Reverted { path: PathBuf, copies: PathBuf },
    #[error("{0} is a socket from outside the run; the setting `allow_sockets` would allow it")]
    Socket(PathBuf),
    #[error(
        "{0} is ignored, and an isolated run shares it with the workspace; a run without \
         `isolate` can write it"
    )]
    Shared(PathBuf),
    #[error("the network is off; the setting `network` would allow it")]
    Network,
}
