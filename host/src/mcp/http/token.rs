//! The HTTP server's bearer token. An agent can read any file and reach loopback, so only a hash of
//! it is ever stored.

use anyhow::Context;

use crate::config::{Config, random_token, read_if_present, write_atomically};

const VARIABLE: &str = "DSH_MCP_HTTP_TOKEN";

#[derive(Clone, Copy)]
pub struct Token(blake3::Hash);

impl Token {
    /// With what to tell the user. That holds the token if it is new, and this once only.
    pub fn load(config: &Config) -> anyhow::Result<(Self, String)> {
        if let Some(token) =
            config.env.get(VARIABLE).map(str::trim).filter(|token| !token.is_empty())
        {
            return Ok((
                Self(blake3::hash(token.as_bytes())),
                format!("The bearer token is that in {VARIABLE}."),
            ));
        }
        let path = config.dirs.data.join("http-token.blake3");
        let renew = format!("Delete {} for a new one, or set {VARIABLE}", path.display());
        let unreadable = || format!("the stored token cannot be read. {renew}");
        if let Some(stored) = read_if_present(&path).with_context(unreadable)? {
            let hash = stored.trim().parse().with_context(unreadable)?;
            return Ok((
                Self(hash),
                format!("The bearer token is the one that was shown earlier. {renew}."),
            ));
        }
        let token = random_token();
        let hash = blake3::hash(token.as_bytes());
        write_atomically(&path, hash.to_hex().as_bytes())
            .with_context(|| format!("cannot write {}: set {VARIABLE} instead", path.display()))?;
        config.secrets.add(VARIABLE, &token);
        Ok((Self(hash), format!("Keep this bearer token, which is shown only once: {token}")))
    }

    /// Hashes compare in constant time.
    pub fn admits(self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && blake3::hash(token.trim().as_bytes()) == self.0
        })
    }
}
