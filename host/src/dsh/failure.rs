//! The ways in which DSH or its model can fail a run, each with its cause and remedy.

use super::companion::Used;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    DshNotFound,
    SpawnFailed,
    ChildExit,
    Auth,
    Quota,
    RateLimit,
    ModelError,
    Truncated,
    EmptyAnswer,
    SandboxUnavailable,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into() }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    /// What happened and what to do.
    pub message: String,
}

/// How DSH on Windows says that it may not change a folder's permissions.
pub(super) const GRANT_FAILED: &str = "SetNamedSecurityInfoW failed";
const SET_KEY: &str =
    "set DEEPSEEK_API_KEY in this server's environment, or store a key with `dsh-mcp setup`";

impl Failure {
    /// This DSH would run things that the host does not see.
    pub fn unsupported(what: &str) -> Self {
        Code::SpawnFailed.because(format!(
            "dsh-mcp cannot supervise this DSH: {what}. Upgrade dsh-mcp, or point DSH_BIN at a \
             DSH 0.1.5 or 0.2; `dsh-mcp setup` installs one where none is found."
        ))
    }

    pub fn broken_rows(notice: &str) -> Self {
        Code::SpawnFailed.because(format!("fix these rows of DSH's configuration:\n{notice}"))
    }

    pub fn no_sandbox(cause: &str) -> Self {
        // What DSH says before its runner's words is for every system, and advises turning the sandbox off.
        let cause = cause.rsplit("Runner failure: ").next().unwrap_or(cause).trim_end_matches('.');
        let remedy = match () {
            () if cause.contains(GRANT_FAILED) => {
                "DSH could not grant itself the folder: give your user Full control of it \
                 (Properties, Security, Edit)"
            }
            () if cfg!(windows) => {
                "Check that `pwsh -Command exit 3` exits with 3, or install PowerShell 7"
            }
            () => "`dsh-mcp doctor` checks the sandbox",
        };
        Code::SandboxUnavailable.because(format!("no command could run: {cause}. {remedy}."))
    }

    /// None if the request succeeded.
    pub fn of_request(Used { model, failure, fault, .. }: &Used) -> Option<Self> {
        let failure = failure.as_ref()?;
        let said = failure.message.trim_end_matches('.');
        let status =
            failure.status.map(|status| format!(" with HTTP {status}")).unwrap_or_default();
        let (code, message) = match failure.code.as_str().unwrap_or_default() {
            "MISSING_CREDENTIAL" => {
                (Code::Auth, format!("DSH has no API key: {SET_KEY}. ({said})"))
            }
            "AUTH" | "INVALID_CREDENTIAL" => (
                Code::Auth,
                format!(
                    "the provider rejected the API key ({said}). Correct it: {SET_KEY}. On DSH \
                     0.2 a stored key wins over the variable."
                ),
            ),
            "ACCOUNT_SIGN_IN_REQUIRED" | "ACCOUNT_TOKEN_INVALID" => (
                Code::Auth,
                format!("DSH is not signed in to your account ({said}). Sign in again in DSH."),
            ),
            "QUOTA" | "ACCOUNT_QUOTA" => (
                Code::Quota,
                format!(
                    "the account's balance or quota is used up ({said}). Top it up, then \
                     dsh_continue."
                ),
            ),
            "RATE_LIMIT" => (
                Code::RateLimit,
                format!(
                    "the provider still limited requests after DSH's retries ({said}). Wait or \
                     lower max_concurrency, then dsh_continue."
                ),
            ),
            "EMPTY_RESPONSE" => (
                Code::EmptyAnswer,
                format!(
                    "the model's replies were empty ({said}). Ask for an answer with dsh_continue."
                ),
            ),
            code if code == "CONTEXT_WINDOW_EXCEEDED" || tells_of_too_much_input(said) => (
                Code::ModelError,
                format!(
                    "the conversation outgrew the model's context ({said}). Delegate a smaller \
                     task."
                ),
            ),
            "TRANSPORT" | "STREAM_CLOSED" => (
                Code::ModelError,
                format!(
                    "the connection to the provider failed ({}). {}, then dsh_continue.",
                    fault.as_deref().unwrap_or(said),
                    connection_remedy(fault.as_deref().unwrap_or_default())
                ),
            ),
            "TIMEOUT" => {
                (Code::ModelError, format!("the provider fell silent ({said}). Try dsh_continue."))
            }
            "SERVER" => (
                Code::ModelError,
                format!(
                    "the provider still failed{status} after DSH's retries ({said}). Wait, then \
                     dsh_continue."
                ),
            ),
            _ if failure.status == Some(404) || said.to_lowercase().contains("model") => (
                Code::ModelError,
                format!(
                    "the request for `{model}` was refused{status} ({said}). Check the model's \
                     name and DEEPSEEK_BASE_URL."
                ),
            ),
            _ => (
                Code::ModelError,
                format!(
                    "the request for `{model}` failed{status} ({said}). Correct what that names, \
                     then dsh_continue."
                ),
            ),
        };
        Some(code.because(message))
    }
}

/// Providers word this in many ways, and DSH knows only some.
fn tells_of_too_much_input(said: &str) -> bool {
    let said = said.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
    has(&["input", "prompt", "context"]) && has(&["exceed", "too long", "too large", "too many"])
}

fn connection_remedy(fault: &str) -> &'static str {
    let has = |words: &[&str]| words.iter().any(|word| fault.contains(word));
    match () {
        () if has(&["ENOTFOUND", "EAI_AGAIN"]) => {
            "That name does not resolve: check the network and DEEPSEEK_BASE_URL"
        }
        () if has(&["ECONNREFUSED"]) => {
            "Nothing listens there: check DEEPSEEK_BASE_URL and any proxy variable"
        }
        () if has(&["certificate", "CERT_"]) => {
            "Its certificate is not trusted: name your authority's in NODE_EXTRA_CA_CERTS"
        }
        () if has(&["SSL", "TLS"]) => {
            "It does not speak TLS as expected: check the scheme and port of DEEPSEEK_BASE_URL"
        }
        () if has(&["Timeout", "ETIMEDOUT", "UNREACH"]) => {
            "It cannot be reached: check the network, and set HTTPS_PROXY if you need one"
        }
        () => "It was cut off: check any proxy on the way",
    }
}
