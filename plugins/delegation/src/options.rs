use common::types::{Field, Value};

pub const VERIFY: &str = "verify";
pub const REPRODUCE: &str = "reproduce";
pub const PROTECT: &str = "protect";
pub const COMMANDS: &str = "commands";
pub const LAST_COMMAND: &str = "last-command";

#[derive(Default)]
pub struct Options<'a> {
    /// A command that must pass after each turn.
    pub verify: Option<&'a str>,
    /// Also run it first, and put its failure in the prompt.
    pub reproduce: bool,
    /// Globs of files that must end unchanged.
    pub protect: &'a [String],
    /// Append each command's exit code and output to the answer.
    pub commands: bool,
    /// Without `verify`, note how the last command ended.
    pub last_command: bool,
}

impl<'a> Options<'a> {
    pub fn parse(fields: &'a [Field]) -> Result<Self, String> {
        let mut options = Self::default();
        for Field { name, value } in fields {
            match (name.as_str(), value) {
                (VERIFY, Value::Text(line)) if !line.trim().is_empty() => {
                    options.verify = Some(line.trim())
                }
                (PROTECT, Value::Texts(globs)) => options.protect = globs,
                (REPRODUCE, Value::Boolean(flag)) => options.reproduce = *flag,
                (COMMANDS, Value::Boolean(flag)) => options.commands = *flag,
                (LAST_COMMAND, Value::Boolean(flag)) => options.last_command = *flag,
                // Ignoring a misspelt `verify` would let an unchecked run pass.
                _ => {
                    return Err(format!(
                        "cannot use the option `{name}`: the options are `{VERIFY}` (a command), \
                         `{PROTECT}` (globs), and the booleans `{REPRODUCE}`, `{COMMANDS}` and \
                         `{LAST_COMMAND}`"
                    ));
                }
            }
        }
        Ok(options)
    }
}
