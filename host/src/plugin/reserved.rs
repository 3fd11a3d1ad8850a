//! The names that are the host's own. The reader of packs includes the same list.

const LIST: &str = include_str!("../../../wit/reserved.txt");

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Reserved {
    /// In any toolset.
    Tool,
    Parameter,
    /// The report's facts, and the names whose `NAME_FAILED` is one of the host's error codes.
    Check,
}

impl Reserved {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let lines = LIST.lines().filter_map(move |line| line.strip_prefix(<&str>::from(self)));
        lines.flat_map(|names| names.split(' ').skip(1))
    }

    pub fn has(self, name: &str) -> bool {
        self.names().any(|reserved| reserved == name)
    }
}
