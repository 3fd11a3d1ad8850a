//! What an isolated run sees, and what it cannot reach.

use super::*;

in_each_sandbox!(the_copy_is_whole_and_the_workspace_is_untouched);

async fn the_copy_is_whole_and_the_workspace_is_untouched(world: World) {
    world.write(".gitignore", "node_modules/\nlocal.cfg\n");
    world.write("src/a.txt", "committed\n");
    world.commit_all().await;
    for (path, text) in [
        ("src/a.txt", "uncommitted\n"),
        ("new.txt", "untracked\n"),
        ("local.cfg", "ignored\n"),
        ("node_modules/x/i.js", "dependency\n"),
    ] {
        world.write(path, text);
    }
    world.hand_over();
    let (client, head) = (world.serve().await, world.read(".git/logs/HEAD"));
    let absolute = world.workspace.join("src/a.txt").display().to_string();
    let steps = [
        read(&absolute),
        write(&absolute, "by the run\n"),
        bash(
            "echo harm > node_modules/x/i.js; echo harm > local.cfg; git -c user.name=a -c \
             user.email=a@b commit -qam x; true",
        ),
        tool("grep", json!({"pattern": "by the r.n"})),
        bash(&format!("echo 'docs{absolute}' | tr a-z A-Z")),
        bash(&format!("cat '{absolute}' new.txt; git log --oneline | wc -l; ls node_modules/x")),
        say("$RESULT"),
    ];
    let held = client.call("delegate_to_dsh", isolated("hold", steps)).await;
    held.completed().has(&["applied: no", "M src/a.txt"]);
    assert_has(held.answer(), &["by the run\nuntracked\n", "i.js"]);
    assert_has(&world.model.last_prompt(), &["uncommitted", "Line 1: by the run"]);
    assert_has(&world.model.last_prompt(), &[&format!("docs{absolute}").to_ascii_uppercase()]);
    let untouched = ["src/a.txt", "local.cfg", "node_modules/x/i.js", ".git/logs/HEAD"]
        .map(|path| world.read(path));
    assert_eq!(untouched, ["uncommitted\n", "ignored\n", "dependency\n", &head]);

    // The next run gets the same folder, and nothing of what this one did.
    let steps = [bash("cat src/a.txt local.cfg node_modules/x/i.js"), say("$RESULT")];
    let next = client.call("delegate_to_dsh", isolated("merge", steps)).await;
    assert_eq!(next.completed().answer().trim(), "uncommitted\nignored\ndependency");
    on_run(&world.serve().await, "dsh_apply", held.id()).await.completed().has(&["applied: yes"]);
    assert_eq!([world.read("src/a.txt"), world.read("local.cfg")], ["by the run\n", "ignored\n"]);
}

#[tokio::test]
async fn an_editable_install_tests_the_copy() {
    let mut world = World::new().await;
    world.add_to_path(&real_folder("python3", &["-c", "import sys; print(sys.prefix)"]));
    world.write(".gitignore", ".venv/\n__pycache__/\n");
    world.write("src/shop/__init__.py", "def total(a, b):\n    return a - b\n");
    world.write(
        "test_shop.py",
        "import shop, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        \
         self.assertEqual(shop.total(1, 2), 3)\n",
    );
    // What `pip install -e` leaves for a `src` layout.
    let install = r#"python3 -m venv --without-pip .venv && echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/shop.pth""#;
    Output::from(world.program("sh").args(["-c", install]).output().await.unwrap()).ok(&[]);
    world.commit_all().await;
    let steps = [bash("sed -i 's/a - b/(a + b)/' src/shop/__init__.py"), say("Fixed.")];
    let call = with(isolated("merge", steps), "verify", ".venv/bin/python -m unittest -q");
    let report = world.serve().await.call("dsh_fix", call).await;
    report
        .completed()
        .has(&["verify: passed", "applied: yes", "changedFiles: 1\n"])
        .lacks(&["did not land"]);
    assert_has(&world.read("src/shop/__init__.py"), &["a + b"]);
}

#[tokio::test]
async fn a_node_fix_lands_without_its_install_and_its_commit() {
    let world = World::new().await;
    world.write(".gitignore", "node_modules/\n");
    world.write("package.json", r#"{"scripts": {"test": "node test.js"}}"#);
    world.write("node_modules/two/index.js", "module.exports = 2\n");
    world.write("test.js", "require('assert').equal(require('./sum'), 3)\n");
    world.write("sum.js", "module.exports = require('two')\n");
    world.write("vendor/one/package.json", r#"{"name": "one", "version": "1.0.0"}"#);
    world.commit_all().await;
    let steps = [
        bash(
            "echo \"module.exports = require('two') + 1\" > sum.js; cp -r vendor/one \
             node_modules/; git -c user.name=a -c user.email=a@b commit -qam fix",
        ),
        say("Fixed."),
    ];
    let report = world
        .serve()
        .await
        .call("dsh_fix", with(isolated("merge", steps), "verify", "npm test"))
        .await;
    report.completed().has(&["verify: passed", "did not land: node_modules", "git commits"]);
    assert!(!world.exists("node_modules/one"));
    assert_eq!(world.git(&["status", "--short"]).await.trim(), "M sum.js");
}

#[tokio::test]
async fn an_isolated_run_waits_for_no_writer_and_is_not_taken_for_its_work() {
    let world = World::new().await;
    let client = world.serve().await;
    let waits = bash("echo > mine; while [ ! -e theirs ]; do sleep 0.05; done");
    let writer = client.begin("delegate_to_dsh", [waits, say("Done.")]).await;
    eventually("the writer began", async || world.exists("mine")).await;
    client
        .call("delegate_to_dsh", isolated("merge", [write("theirs", "1\n"), say("Done.")]))
        .await
        .completed();
    client.result(&writer).await.completed().has(&["changedFiles: 1\n", "changedByOthers: 1"]);
}
