//! `plugin add`, `update` and `remove`.

use super::*;

#[tokio::test]
async fn a_file_is_copied_with_its_source_and_edits_by_hand_are_never_lost_unasked() {
    let world = World::new().await;
    let installed = world.own.join("plugins/greet.toml");
    world.plugin("add greet.toml").await.failed(&["no .toml pack or .wasm component at greet"]);
    let source = world.write("greet.toml", pack("greet", "First."));
    world.plugin("add greet.toml").await.ok(&["tool greet (read-only): First.", "Installed"]);
    let listed = world.listed("greet").await;
    assert_eq!(listed["addedFrom"], json!({"path": source, "hash": listed["hash"]}));
    world.plugin("update").await.ok(&["greet is up to date"]);

    world.write(&source, "[[tool]]\nname = 1");
    world.plugin("update greet").await.failed(&["greet.toml:2: ", "left as they were: greet"]);
    world.write(&source, pack("greet", "Second."));
    world.plugin("update greet").await.ok(&["replaces"]);
    assert_eq!(world.read(&installed), pack("greet", "Second."));

    world.write(&installed, pack("greet", "Mine."));
    world.write(&source, pack("greet", "Third."));
    world.plugin("update").await.failed(&["edited by hand", "--force"]);
    world.plugin("add greet.toml --yes").await.failed(&["edited by hand"]);
    world.plugin("remove greet").await.failed(&["may be your only copy"]);
    assert_eq!(world.read(&installed), pack("greet", "Mine."));
    world.plugin("update --force").await.ok(&["Third."]);

    world.write("greet.wasm", RELEASED);
    world.plugin("add greet.wasm").await.ok(&["post-processor", "settings: skip", "replaces"]);
    assert!(!installed.exists());
    world.plugin("remove greet").await.ok(&["Removed"]);
    assert_eq!(world.listed("greet").await, Value::Null);
    world.plugin("update greet").await.failed(&["has no source"]);
    world.plugin("remove delegation").await.failed(&["enabled = false"]);
    world.write("citations.toml", pack("greet", "First."));
    world.plugin("add citations.toml").await.failed(&["a built-in has the same name"]);
}

#[tokio::test]
async fn a_repository_is_followed_or_pinned() {
    let world = World::new().await;
    let url = url::Url::from_file_path(&world.workspace).unwrap();
    let installed = |name| world.read(world.own.join("plugins").join(name));
    let publish = async |words| {
        world.write("packs/moving.toml", pack("moving", words));
        world.write(".dsh-mcp/plugins/pinned.toml", pack("pinned", words));
        world.commit_all().await;
        world.git(&["rev-parse", "HEAD"]).await.trim().to_owned()
    };
    world.write("rustfmt.toml", "max_width = 100");
    let first = publish("First.").await;
    world.git(&["tag", "v1"]).await;
    let second = publish("Second.").await;

    world.plugin(&format!("add {url}")).await.failed(&["tool moving", "tool pinned", "--yes"]);
    for (arguments, refusal) in [
        (format!("{url} --rev v9"), "has no revision `v9`"),
        (format!("{url} --path ../.."), "stay inside it"),
        (format!("{url} --path docs"), "has no plugin there"),
        (format!("{url}/absent"), "cannot fetch"),
        (". --rev v1".into(), "need a git URL"),
    ] {
        world.plugin(&format!("add {arguments} --yes")).await.failed(&[refusal]);
    }
    assert!(!world.own.join("plugins").exists());

    world.plugin(&format!("add {url} --yes")).await.ok(&[]);
    assert_eq!(world.listed("moving").await["addedFrom"]["commit"], second);
    world.plugin(&format!("add {url} --rev v1 --path .dsh-mcp --yes")).await.ok(&["replaces"]);
    world.plugin("list").await.ok(&[&format!("pinned: added from {url} at {first:.8}\n")]);

    let third = publish("Third.").await;
    world.plugin("update").await.failed(&["Third.", "--yes"]);
    assert_eq!(installed("moving.toml"), pack("moving", "Second."));
    world.plugin("update --yes").await.ok(&["pinned is up to date"]);
    assert_eq!(installed("moving.toml"), pack("moving", "Third."));
    assert_eq!(installed("pinned.toml"), pack("pinned", "First."));
    assert_eq!(world.listed("moving").await["addedFrom"]["commit"], third);

    #[cfg(unix)]
    {
        let private = world.write("../private.toml", pack("private", "Private."));
        std::os::unix::fs::symlink(private, world.workspace.join("link.toml")).unwrap();
        world.commit_all().await;
        let output = world.plugin(&format!("add {url} --path link.toml --yes")).await;
        assert_lacks(&output.failed(&["link.toml:1: "]).stdout, &["Private."]);
    }
}

#[tokio::test]
async fn the_credentials_in_a_url_are_used_and_not_stored() {
    let world = World::new().await;
    world.write("tools.toml", pack("tool", "First."));
    world.commit_all().await;
    let (typed, bare) = ("https://me:planted@127.0.0.1/r", "https://127.0.0.1/r");
    let local = format!("url.{}.insteadOf", url::Url::from_file_path(&world.workspace).unwrap());
    world.git(&["config", "--global", &local, typed]).await;
    world.plugin(&format!("add {typed} --yes")).await.ok(&["credentials are not kept"]);
    let records = world.read(world.own.join("data/plugin-records/records.json"));
    assert_lacks(&records, &["planted"]);
    world.git(&["config", "--global", &local, bare]).await;
    world.plugin("update").await.ok(&["tools is up to date"]);
}
