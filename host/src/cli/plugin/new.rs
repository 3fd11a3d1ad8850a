use std::path::Path;

use anyhow::{Context, ensure};

use crate::cli::ui;
use crate::plugin::{Origin, Reserved, WIT, check_name};
use crate::tools::Host;

const EXAMPLES: &str = "\
Examples:
  dsh-mcp plugin new todos                 Writes todos.toml
  dsh-mcp plugin new todos --lang rust     Writes the folder todos/";

/// Write a working plugin to start from, in the current folder
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Its tool will be dsh_NAME
    name: String,
    #[arg(long, value_enum, default_value_t = Language::Pack)]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    /// Prompt templates in one TOML file; needs no compiler
    Pack,
    /// A WebAssembly component with a tool and a post-processor
    Rust,
}

const PACK: &[(&str, &str)] = &[("@NAME@.toml", include_str!("starter/pack.toml"))];
/// The manifest has another name here, or `cargo package` would leave the folder out.
const RUST: &[(&str, &str)] = &[
    ("@NAME@/Cargo.toml", include_str!("starter/manifest.toml")),
    ("@NAME@/src/lib.rs", include_str!("starter/lib.rs")),
    ("@NAME@/wit/plugin.wit", WIT),
    ("@NAME@/.gitignore", "/target\n/@NAME@.wasm\n"),
];

pub async fn run(Args { name, lang }: Args, host: &Host) -> anyhow::Result<()> {
    let tool = format!("dsh_{}", name.replace('-', "_"));
    check_name(&name).and_then(|()| check_name(&tool)).with_context(|| format!("`{name}`"))?;
    ensure!(name.starts_with(char::is_alphabetic), "`{name}` must start with a letter. Rename it");
    let statuses = host.plugins.catalog().statuses();
    let mut built_in = statuses.iter().filter(|status| status.source == Origin::BuiltIn);
    let is_taken = built_in.any(|status| status.name == name || status.tools.contains(&tool));
    ensure!(
        !is_taken && !Reserved::Tool.has(&tool),
        "dsh-mcp has its own `{name}` or `{tool}`. Choose another name"
    );

    let fill = |text: &str| text.replace("@NAME@", &name).replace("@TOOL@", &tool);
    let (made, files, build, plugin) = match lang {
        Language::Pack => ("@NAME@.toml", PACK, "", "@NAME@.toml"),
        Language::Rust => ("@NAME@", RUST, "  dsh-mcp plugin build @NAME@\n", "@NAME@/@NAME@.wasm"),
    };
    let made = fill(made);
    ensure!(
        Path::new(&made).symlink_metadata().is_err(),
        "{made} exists already. Move it, or choose another name"
    );
    for (path, text) in files {
        let path = std::path::absolute(fill(path))?;
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(&path, fill(text)));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    ui::say(fill(&format!(
        "Wrote {made}, with the tool {tool}. Next:\n{build}  dsh-mcp plugin check {plugin} --arg \
         paths=src\n  dsh-mcp plugin add {plugin}"
    )))
}
