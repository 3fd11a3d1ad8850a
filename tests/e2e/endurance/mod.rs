//! `scripts/endurance` runs these at full length. The seed fixes the choices, not their timing.

mod landings;
mod mixed;

use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::*;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn runs() -> u64 {
    number("DSH_MCP_TEST_RUNS", 160)
}

fn random(stream: u64) -> TestRng {
    let seed = format!("{} {stream}", number("DSH_MCP_TEST_SEED", 1));
    TestRng::from_seed(RngAlgorithm::ChaCha, blake3::hash(seed.as_bytes()).as_bytes())
}

/// As another program would. False if the file is not there.
fn append(world: &World, name: &str, line: &str) -> bool {
    let file = std::fs::File::options().append(true).open(world.workspace.join(name));
    file.is_ok_and(|mut file| std::io::Write::write_all(&mut file, line.as_bytes()).is_ok())
}

fn has_temporary_files(world: &World) -> bool {
    let mut entries = world.workspace.read_dir().unwrap().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(".dsh-mcp"))
}

/// Copies are kept for a day, to make the next ones quick, unless they are purged.
async fn no_litter_is_left(world: &World) {
    world.nothing_is_left().await;
    assert!(!has_temporary_files(world));
    assert_lacks(&world.read("/proc/self/mountinfo"), &[world.root.to_str().unwrap()]);
    let litter = |is_litter: &dyn Fn(&std::path::Path) -> bool| {
        let paths = walkdir::WalkDir::new(&world.own).into_iter().map(|it| it.unwrap().into_path());
        assert_eq!(
            Vec::from_iter(paths.filter(|path| is_litter(path))),
            [""; 0].map(std::path::PathBuf::from)
        );
    };
    litter(&|path| {
        path.parent().unwrap().ends_with("live")
            || path.file_name().unwrap().to_string_lossy().contains("tmp")
                && *path != world.own.join("cache/tmp")
    });
    world.cli(&["runs", "purge"]).await.ok(&[]);
    litter(&|path| ["copies", "layers"].iter().any(|it| path.parent().unwrap().ends_with(it)));
}
