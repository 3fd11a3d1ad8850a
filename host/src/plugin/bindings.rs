//! Rust types for `wit/plugin.wit`.

wasmtime::component::bindgen!({
    inline: "
        package dsh:host;
        world everything {
            include dsh:plugin/plugin@0.1.1;
            import dsh:plugin/children@0.1.1;
            export dsh:plugin/pre-processor@0.1.1;
            export dsh:plugin/conductor@0.1.1;
        }
    ",
    world: "dsh:host/everything",
    path: "wit",
    imports: {
        "dsh:plugin/host.log": trappable,
        "dsh:plugin/workspace": async,
        "dsh:plugin/lookup": async,
        "dsh:plugin/run": async | trappable,
        "dsh:plugin/children": async | trappable,
    },
    exports: { default: async },
    additional_derives: [Clone, PartialEq, serde::Serialize, serde::Deserialize],
});

pub use dsh::plugin::children::{self, Ended, Isolation, Task};
pub use dsh::plugin::run::{self, Ending, Ran};
pub use dsh::plugin::types::{self, Access, Call, Field, FileInfo, FileKind, Value};
pub use dsh::plugin::{host, lookup, workspace};
pub use exports::dsh::plugin::about::{self, Manifest};
pub use exports::dsh::plugin::conductor::{self, Conclusion, Plan};
pub use exports::dsh::plugin::locator::{self, Candidate, Findings, Machine, Os};
pub use exports::dsh::plugin::post_processor::{
    self, Action, Change, ChangeKind, Check, Command, Exit, Outcome, Step, Verdict,
};
pub use exports::dsh::plugin::pre_processor::{self, Opening};
pub use exports::dsh::plugin::templates::{
    self, Parameter, ParameterKind, Processor, Rendered, Tool,
};

pub const PACKAGE: &str = "dsh:plugin";
/// Components built for any patch release of this version load.
pub const VERSION: &str = "0.1";
