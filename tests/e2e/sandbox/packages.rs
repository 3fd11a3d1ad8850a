//! The real npm, pip and cargo, with a mirror on loopback that only the user's settings name.

use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri, header};

use super::succeeds;
use crate::support::*;

/// Writes a package `tiny` for each of them, and their indexes.
const PUBLISH: &str = r#"set -e; cd "$1"; url=$2
sum() { sha256sum "$1" | cut -d' ' -f1; }
mkdir -p package tiny-1.0.0/src tiny-1.0.0.dist-info npm pip/tiny cargo/ti/ny cargo/dl/tiny/1.0.0
echo '{"name": "tiny", "version": "1.0.0"}' > package/package.json
echo 'module.exports = 1' > package/index.js
tar czf npm/tiny.tgz package
echo '{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0",
  "dist": {"tarball": "'$url'/npm/tiny.tgz", "shasum": "'$(sha1sum < npm/tiny.tgz | cut -d' ' -f1)'"}}}}' > npm/tiny

printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0.0\n' > tiny-1.0.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.0.0.dist-info/WHEEL
touch tiny.py tiny-1.0.0.dist-info/RECORD
python3 -m zipfile -c pip/tiny-1.0.0-py3-none-any.whl tiny.py tiny-1.0.0.dist-info
echo '<a href="../tiny-1.0.0-py3-none-any.whl">tiny</a>' > pip/tiny/index.html

printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' > tiny-1.0.0/Cargo.toml
touch tiny-1.0.0/src/lib.rs
tar czf cargo/dl/tiny/1.0.0/download tiny-1.0.0
echo '{"dl": "'$url'/cargo/dl"}' > cargo/config.json
echo '{"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$(sum cargo/dl/tiny/1.0.0/download)'"}' > cargo/ti/ny/tiny
"#;

/// Returns its address, and the paths that it has served.
async fn mirror(world: &World) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, root) =
        (format!("http://{}", listener.local_addr().unwrap()), world.root.join("mirror"));
    std::fs::create_dir(&root).unwrap();
    let published =
        world.program("sh").args(["-c", PUBLISH, "sh"]).arg(&root).arg(&url).output().await;
    Output::from(published.unwrap()).ok(&[]);
    let served = Arc::<Mutex<Vec<String>>>::default();
    let log = served.clone();
    let serve = move |uri: Uri| async move {
        log.lock().unwrap().push(uri.path().into());
        let is_page = uri.path().ends_with('/');
        let content = std::fs::read(root.join(format!(
            ".{}{}",
            uri.path(),
            if is_page { "index.html" } else { "" }
        )));
        let headers = [
            (header::CONTENT_TYPE, if is_page { "text/html" } else { "application/json" }),
            (header::CACHE_CONTROL, "max-age=999"),
        ];
        content.map(|content| (headers, content)).map_err(|_| StatusCode::NOT_FOUND)
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    (url, served)
}

async fn dependencies_can_be_added(mut world: World) {
    world.add_to_path(&real_folder("rustc", &["--print", "sysroot"]));
    world.add_to_path(&real_folder("python3", &["-c", "import sys; print(sys.prefix)"]));
    let (url, served) = mirror(&world).await;
    let settings = [
        (".npmrc", format!("registry={url}/npm/\naudit=false\nupdate-notifier=false\n")),
        (
            ".config/pip/pip.conf",
            format!(
                "[global]\nindex-url={url}/pip/\ntrusted-host=127.0.0.1\n\
                 disable-pip-version-check=true\n"
            ),
        ),
        (
            ".cargo/config.toml",
            format!(
                "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = \
                 'sparse+{url}/cargo/'\n"
            ),
        ),
        (".npm/mine", String::new()),
    ];
    settings.iter().for_each(|(path, text)| drop(world.write(world.home.join(path), text)));
    world.write("package.json", "{}");
    world.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'\n");
    world.write("src/lib.rs", "pub use tiny;");
    let users_caches = || {
        let entries = [".npm", ".cargo", ".cache/pip"]
            .iter()
            .flat_map(|path| walkdir::WalkDir::new(world.home.join(path)));
        Vec::from_iter(entries.flatten().map(walkdir::DirEntry::into_path))
    };
    let (before, client) = (users_caches(), world.serve().await);
    let jobs = [
        "rm -rf node_modules target lib && npm install tiny && cargo add tiny && python3 -m pip \
         install -t lib tiny",
        "node -e \"require('tiny')\" && cargo check && PYTHONPATH=lib python3 -c 'import tiny'",
    ];
    for _ in 0..2 {
        succeeds(&client, "delegate_to_dsh", &jobs).await;
        eventually("the sandbox had closed", async || world.running("--sandbox-keeper").is_empty())
            .await;
    }
    let is_package =
        |path: &&String| [".tgz", ".whl", "download"].iter().any(|end| path.ends_with(end));
    assert_eq!(served.lock().unwrap().iter().filter(is_package).count(), 3, "{served:?}");
    assert_eq!(users_caches(), before);
}

#[tokio::test]
async fn dependencies_can_be_added_under_bubblewrap() {
    dependencies_can_be_added(World::new().await).await;
}

#[tokio::test]
async fn dependencies_can_be_added_under_landlock() {
    dependencies_can_be_added(World::without_bubblewrap().await).await;
}

#[tokio::test]
async fn an_unprivileged_run_installs_from_the_users_cache_and_leaves_it_as_it_was() {
    let world = World::unprivileged().await;
    let mut tools = World::cold().await;
    tools.add_to_path(&real_folder("python3", &["-c", "import sys; print(sys.prefix)"]));
    let (url, _) = mirror(&tools).await;
    world.write(
        world.home.join(".npmrc"),
        format!("registry={url}/npm/\naudit=false\nupdate-notifier=false\n"),
    );
    world.write("package.json", "{}");
    let client = world.serve().await;
    Output::from(world.program("npm").args(["cache", "add", "tiny"]).output().await.unwrap())
        .ok(&[]);
    succeeds(
        &client,
        "delegate_to_dsh",
        &["npm install --offline tiny", "rm -r ~/.npm/_cacache/*"],
    )
    .await;
    assert!(world.exists("node_modules/tiny") && world.exists("../.npm/_cacache/index-v5"));
    eventually("the sandbox had closed", async || world.running("--sandbox-keeper").is_empty())
        .await;
    world.cli(&["runs", "purge"]).await.ok(&[]);
    assert_eq!(world.own.join("cache/packages").read_dir().unwrap().count(), 0);
}
