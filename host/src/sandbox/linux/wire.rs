//! What the host and the runner say to the keeper.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::landlock::Grants;

pub const KEEPER: &str = "--sandbox-keeper";
pub const RUNNER: &str = "--sandbox-runner";
/// Holds a cell's `Address` for the runner.
pub const VARIABLE: &str = "DSH_MCP_CELL";
/// The companion knows a helper's own failure by this code, and its message's start.
pub const FAILURE: u8 = 125;
pub const READY: &str = "ready";
const LARGEST_MESSAGE: u32 = 16 << 20;

/// Anyone can reach an abstract socket, so the keeper asks for the token.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub name: String,
    pub token: String,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub token: String,
    pub grants: Grants,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run {
        arguments: Vec<OsString>,
        folder: PathBuf,
        variables: Vec<(OsString, OsString)>,
    },
    /// The reply is one byte if processes are going, and the connection closes once none is.
    Background,
}

#[derive(Serialize, Deserialize)]
pub enum Reply<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    Exit(u8),
}

impl Address {
    pub fn socket(&self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(&self.name)
    }

    pub fn ask(&self, request: Request) -> io::Result<UnixStream> {
        let mut stream = UnixStream::connect_addr(&self.socket()?)?;
        send(&mut stream, &(&self.token, request)).map(|()| stream)
    }
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_vec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

pub fn receive_bytes(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length).min(LARGEST_MESSAGE) as usize];
    stream.read_exact(&mut body).map(|()| body)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_bytes(stream)?).map_err(io::Error::other)
}
