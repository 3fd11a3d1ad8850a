use super::params::Param;

/// What a client is told about a tool.
#[derive(Debug, Clone, PartialEq)]
pub struct Listing {
    pub name: String,
    pub description: String,
    pub params: Vec<Param>,
    pub hints: Hints,
    /// A plugin's tool, which starts a delegation.
    pub delegates: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hints {
    pub read_only: bool,
    /// It can overwrite or delete the user's files.
    pub destructive: bool,
    /// It reaches beyond this machine.
    pub open_world: bool,
}

impl Hints {
    pub const READS: Self = Self { read_only: true, destructive: false, open_world: false };
    pub const ACTS: Self = Self { read_only: false, ..Self::READS };
    pub const WRITES: Self = Self { destructive: true, ..Self::ACTS };

    pub const fn open_world(self) -> Self {
        Self { open_world: true, ..self }
    }
}
