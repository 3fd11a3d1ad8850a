//! What differs between clients, and between the two generations of the protocol.

#![expect(deprecated, reason = "roots are deprecated from 2026-07-28, and clients still send them")]

use std::path::PathBuf;
use std::time::Duration;

use rmcp::model::{InputRequest, ListRootsRequest, ListRootsResult, ProtocolVersion};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};

const ROOTS_LIMIT: Duration = Duration::from_secs(5);

pub struct Client {
    pub name: String,
    /// From 2026-07-28 a server sends no requests: it returns its question, and is called again.
    pub is_stateless: bool,
    pub has_roots: bool,
    pub has_forms: bool,
    pub has_tasks: bool,
}

impl Client {
    pub fn of(context: &RequestContext<RoleServer>) -> Self {
        let capabilities = context.client_capabilities().unwrap_or_default();
        let version = context.protocol_version();
        Self {
            name: context.client_info().map(|info| info.name).unwrap_or_default(),
            is_stateless: version.is_some_and(|version| version >= ProtocolVersion::V_2026_07_28),
            has_tasks: capabilities.supports_tasks(),
            has_roots: capabilities.roots.is_some(),
            has_forms: capabilities.elicitation.is_some_and(|modes| modes.supports_form()),
        }
    }

    /// Polling costs the caller tokens, so this is as long as the client lets a call last.
    pub fn patience(&self) -> Option<Duration> {
        match &*self.name {
            "claude-code" => None,
            "codex-mcp-client" => Some(Duration::from_secs(280)),
            _ => Some(Duration::from_secs(50)),
        }
    }
}

/// None if the client is too busy to answer now.
pub async fn request_roots(peer: &Peer<RoleServer>) -> Option<Vec<PathBuf>> {
    let answer = tokio::time::timeout(ROOTS_LIMIT, peer.list_roots()).await.ok()?;
    Some(answer.map(directories).unwrap_or_default())
}

pub fn roots_request() -> InputRequest {
    InputRequest::ListRoots(ListRootsRequest::default())
}

pub fn answered_roots(answer: &serde_json::Value) -> Vec<PathBuf> {
    serde_json::from_value(answer.clone()).map(directories).unwrap_or_default()
}

fn directories(listed: ListRootsResult) -> Vec<PathBuf> {
    listed.roots.iter().filter_map(|root| directory(&root.uri)).collect()
}

/// Cursor may send a bare path, and `C:\` would read as a URL's scheme.
fn directory(uri: &str) -> Option<PathBuf> {
    let bare = Some(PathBuf::from(uri)).filter(|path| path.is_absolute());
    bare.or_else(|| url::Url::parse(uri).ok()?.to_file_path().ok())
}

#[cfg(test)]
mod tests {
    use super::directory;

    #[test]
    fn a_root_is_a_file_url_or_a_bare_path() {
        let path = std::env::temp_dir().join("my 项目%20");
        assert_eq!(directory(path.to_str().unwrap()).as_ref(), Some(&path));
        assert_eq!(directory(url::Url::from_file_path(&path).unwrap().as_str()), Some(path));
        assert_eq!([directory("relative"), directory("https://example.com/")], [None, None]);
    }
}
