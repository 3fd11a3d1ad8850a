//! Driving DeepSeek Harness: finding out what it is, configuring it, and working inside its loop.
//! No ACP type leaves this module.

mod companion;
mod edit;
mod failure;
mod home_patch;
mod install;
mod installation;
mod key;
mod launch;
mod lease;
mod memo;
mod pool;
mod process;
mod profile;
mod scratch;
mod session;
mod speech;
mod step;
mod store_key;
mod strict;
mod surrogates;
mod tokens;
mod worker;

pub use companion::{Ask, Event, Grant, Responder, Shown, ToolCall, ToolResult, Used};
pub use edit::edited;
pub use failure::{Code, Failure};
pub use home_patch::HomePatch;
pub use install::{install, pinned_wheel};
pub use installation::{Candidate, Installation};
pub use key::{KEY_VARIABLE, credentials_file, holds_key, key_source, learn_secrets};
pub use lease::Lease;
pub use pool::Pool;
pub use profile::{Composition, Preset, describe_rows, find_skills, home_patch, profile_dir};
pub use session::{Happening, Listener, Session, SessionSpec};
pub use speech::Speech;
pub use step::{Action, Exit, Ran, Step, lacks_sandbox};
pub use store_key::{needs_storing, store_key};
pub use strict::{SHELL, strict};
pub use surrogates::mend_surrogates;
pub use tokens::{Dollars, Tokens};
