//! The cache of compiled code only ever saves time.

use super::*;

fn cached(world: &World, kind: &str) -> Vec<PathBuf> {
    let files =
        world.own.join("cache/plugins").read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|end| end == kind)).collect()
}

#[tokio::test]
async fn damaged_code_is_compiled_again_and_never_run() {
    let world = World::cold().await;
    let investigate = async || {
        let client = world.serve().await;
        client.play("dsh_investigate", [say("Fine.")]).await.completed();
        client.close().await;
    };
    investigate().await;
    let files = cached(&world, "code");
    assert_eq!(files.len(), 4);
    for file in &files {
        let mut code = std::fs::read(file).unwrap();
        code[8192..65536].fill(0xf4);
        world.write(file, code);
    }
    investigate().await;
    // An investigation has no use for `batch`.
    let is_damaged = |file: &&PathBuf| std::fs::read(file).unwrap()[8192..8200] == [0xf4; 8];
    assert_eq!(files.iter().filter(is_damaged).count(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_plugin_that_failed_for_a_passing_reason_loads_once_that_has_passed() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let world = World::new().await;
    let client = world.serve().await;
    client.call("dsh_status", json!({})).await.ok();
    // An instance reserves gigabytes of address space.
    let (server, usual) =
        (Pid::from_raw(client.server().id.cast_signed()), getrlimit(Resource::As));
    prlimit(server, Resource::As, Rlimit { current: Some(4 << 30), ..usual }).unwrap();
    world.drop_in("late.toml", pack("late", &world.root.display().to_string()));
    eventually("it failed", async || client.server().stderr().contains("plugin `late` failed"))
        .await;
    prlimit(server, Resource::As, usual).unwrap();
    client.comes_to_list("late", Some("/")).await;
}
