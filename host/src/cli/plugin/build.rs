use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use wit_component::ComponentEncoder;

use super::describe;
use crate::cli::ui;
use crate::plugin::Origin;
use crate::tools::Host;

const TARGET: &str = "wasm32-unknown-unknown";

/// Build a Rust plugin with cargo, into NAME.wasm in its folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dsh-mcp plugin build todos")]
pub struct Args {
    /// The folder with its Cargo.toml
    #[arg(default_value = ".")]
    folder: PathBuf,
}

#[derive(Deserialize)]
struct Manifest {
    package: Package,
}

#[derive(Deserialize)]
struct Package {
    name: String,
}

/// One of cargo's JSON messages.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

pub async fn run(Args { folder }: Args, host: &Host) -> anyhow::Result<()> {
    let output = folder.join(format!("{}.wasm", package_name(&folder)?));
    let module = std::fs::read(compile(&folder)?)?;
    let mut encoder = ComponentEncoder::default();
    let component = encoder.validate(true).module(&module).and_then(ComponentEncoder::encode).context(
        "the module cannot become a component. It may import only what plugin.wit offers, so look \
         for a dependency that needs JavaScript or C",
    )?;
    std::fs::write(&output, component)
        .with_context(|| format!("cannot write {}", output.display()))?;
    describe::show(&describe::load(host, &output, &output, Origin::User).await?)?;
    ui::say(format_args!("Built {}", output.display()))
}

fn package_name(folder: &Path) -> anyhow::Result<String> {
    let path = folder.join("Cargo.toml");
    let text = std::fs::read_to_string(&path).with_context(|| {
        format!(
            "cannot read {}. Name the folder of a Rust plugin; a pack needs no build",
            path.display()
        )
    })?;
    let manifest = toml::from_str::<Manifest>(&text);
    Ok(manifest.with_context(|| format!("{} is not a package's", path.display()))?.package.name)
}

/// Returns the path of the core module.
fn compile(folder: &Path) -> anyhow::Result<PathBuf> {
    let built = Command::new("cargo")
        .args(["build", "--release", "--lib", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output();
    let built = match built {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("cargo is not on PATH. Install Rust, then run `rustup target add {TARGET}`")
        }
        built => built.context("cannot start cargo")?,
    };
    ensure!(
        built.status.success(),
        "cargo failed. If it could not find `core` or `std`, run `rustup target add {TARGET}`"
    );
    let messages = built.stdout.split(|byte| *byte == b'\n');
    // The package is built after its dependencies.
    let last = messages.rev().find_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files = last.into_iter().flat_map(|artifact| artifact.filenames);
    files
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo made no module. Set crate-type = [\"cdylib\"] under [lib] in Cargo.toml")
}
