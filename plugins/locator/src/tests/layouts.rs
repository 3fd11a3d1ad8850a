use super::Fake;
use crate::locator::Os::{Linux, Macos, Windows};

const SCRIPT: &str = "node_modules/@deepseek-ai/dsh/lib/bin.js";
const WINDOWS_SCRIPT: &str = r"node_modules\@deepseek-ai\dsh\lib\bin.js";
const WHEEL: &str = "deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime";
const WINDOWS_WHEEL: &str =
    r"deepseek_harness_runtime\runtime\deepseek-harness-sdk-runtime-win-x64.exe";

#[test]
fn a_package_is_found_in_each_unix_place() {
    for (os, variable, origin, folder) in [
        (Linux, None, "DSH_HOME", "/home/li wei/.dsh/profiles"),
        (Linux, Some("DSH_HOME"), "DSH_HOME", "/set/profiles"),
        (Linux, None, "npm", "/usr/local/lib"),
        (Linux, None, "npm", "/home/li wei/.npm-global/lib"),
        (Macos, None, "npm", "/opt/homebrew/lib"),
        (Linux, Some("npm_config_prefix"), "npm", "/set/lib"),
        (Linux, None, "pnpm", "/home/li wei/.local/share/pnpm/global/5"),
        (Macos, None, "pnpm", "/home/li wei/Library/pnpm/global/v11/3fa9"),
        (Linux, Some("PNPM_HOME"), "pnpm", "/set/global/5"),
        (Linux, None, "nvm", "/home/li wei/.nvm/versions/node/v22.19.0/lib"),
        (Linux, Some("NVM_DIR"), "nvm", "/set/versions/node/v22.19.0/lib"),
        (Linux, None, "npx", "/home/li wei/.npm/_npx/1e7f"),
    ] {
        let script = format!("{folder}/{SCRIPT}");
        let mut fake = Fake::new(os, &[&script, "/bin/node"]).set("PATH", "/bin");
        if let Some(variable) = variable {
            fake = fake.set(variable, "/set");
        }
        assert_eq!(fake.found(), [format!("{origin}: /bin/node {script}")]);
    }
}

#[test]
fn a_package_is_found_in_each_windows_place() {
    for (origin, folder) in [
        ("DSH_HOME", r"C:\Users\Li Wei\.dsh\profiles"),
        ("npm", r"C:\Roaming\npm"),
        ("pnpm", r"C:\Local\pnpm\global\5"),
        ("nvm", r"C:\Roaming\nvm\v22.19.0"),
        ("npx", r"C:\Local\npm-cache\_npx\1e7f"),
    ] {
        let (script, node) =
            (format!(r"{folder}\{WINDOWS_SCRIPT}"), r"C:\Program Files\nodejs\node.exe");
        let fake = Fake::new(Windows, &[&script, node]).set("ProgramFiles", r"C:\Program Files");
        let fake = fake.set("APPDATA", r"C:\Roaming").set("LOCALAPPDATA", r"C:\Local");
        assert_eq!(fake.found(), [format!("{origin}: {node} {script}")]);
    }
}

#[test]
fn executables_are_found_as_they_are() {
    let app = "/Applications/DeepSeek Harness.app/Contents/Resources/runtime/cli/bin/dsh";
    let windows_app = r"C:\Local\Programs\DeepSeek Harness\resources\runtime\cli\bin\dsh.cmd";
    for (os, origin, file) in [
        (Linux, "PATH", "/bin/dsh".to_owned()),
        (Macos, "desktop app", app.into()),
        (Windows, "desktop app", windows_app.into()),
        (Linux, "dsh-mcp setup", format!("/data/dsh/{WHEEL}-linux-arm64")),
        (Macos, "dsh-mcp setup", format!("/data/dsh/{WHEEL}-macos-arm64")),
        (Windows, "dsh-mcp setup", format!(r"C:\data\dsh\{WINDOWS_WHEEL}")),
    ] {
        let fake = Fake::new(os, &[&file]).set("PATH", "/bin").set("LOCALAPPDATA", r"C:\Local");
        assert_eq!(fake.found(), [format!("{origin}: {file}")]);
    }
}

#[test]
fn the_wheel_that_came_with_ours_is_found_and_goes_before_the_one_from_setup() {
    for (os, ours, executable) in [
        (Linux, "/venv/bin", format!("/venv/lib/python3.13/site-packages/{WHEEL}-linux-arm64")),
        (Windows, r"C:\venv\Scripts", format!(r"C:\venv\Lib\site-packages\{WINDOWS_WHEEL}")),
        (
            Windows,
            r"C:\copies",
            format!(r"C:\Roaming\uv\tools\dsh-mcp\Lib\site-packages\{WINDOWS_WHEEL}"),
        ),
        (
            Windows,
            r"C:\copies",
            format!(r"C:\Users\Li Wei\pipx\venvs\dsh-mcp\Lib\site-packages\{WINDOWS_WHEEL}"),
        ),
    ] {
        let from_setup =
            [format!("/data/dsh/{WHEEL}-linux-arm64"), format!(r"C:\data\dsh\{WINDOWS_WHEEL}")];
        let mut fake = Fake::new(os, &[&executable, &from_setup[0], &from_setup[1]])
            .set("APPDATA", r"C:\Roaming");
        fake.machine.executable_dir = Some(ours.into());
        assert_eq!(fake.found()[0], format!("beside dsh-mcp: {executable}"));
    }
}

#[test]
fn a_node_shim_gives_way_to_its_script() {
    for (os, folder, shim, script) in [
        (Windows, r"D:\n p m", r"\dsh.cmd", format!(r"D:\n p m\{WINDOWS_SCRIPT}")),
        (Windows, r"D:\pnpm", r"\dsh.cmd", format!(r"D:\pnpm\global\5\{WINDOWS_SCRIPT}")),
        (Linux, "/pnpm", "/dsh", format!("/pnpm/global/5/{SCRIPT}")),
        (Linux, "/pnpm/bin", "/dsh", format!("/pnpm/global/v11/3fa9/{SCRIPT}")),
        (Linux, "/tools/node_modules/.bin", "/dsh", format!("/tools/{SCRIPT}")),
    ] {
        let (node, path) = match os {
            Windows => (r"D:\node\node.exe", format!(r"{folder};D:\node")),
            _ => ("/node/node", format!("{folder}:/node")),
        };
        let fake = Fake::new(os, &[&format!("{folder}{shim}"), &script, node]).set("PATH", &path);
        assert_eq!(fake.found(), [format!("PATH: {node} {script}")]);
    }
}

#[test]
fn a_pip_wrapper_gives_way_to_its_executable() {
    for (os, wrapper, executable) in [
        (Linux, "/py/bin/dsh", format!("/py/lib/python3.12/site-packages/{WHEEL}-linux-arm64")),
        (Linux, "/py/bin/dsh", format!("/py/{WHEEL}-linux-arm64")),
        (Windows, r"D:\py\Scripts\dsh.exe", format!(r"D:\py\Lib\site-packages\{WINDOWS_WHEEL}")),
    ] {
        let folder = &wrapper[..wrapper.find("dsh").unwrap()];
        let fake = Fake::new(os, &[wrapper, &executable]).set("PATH", folder);
        assert_eq!(fake.found(), [format!("PATH: {executable}")]);
    }
}

#[test]
fn nvm_versions_come_once_each_with_their_own_node() {
    let prefix = |version| format!("/home/li wei/.nvm/versions/node/{version}");
    let script = |version| format!("{}/lib/{SCRIPT}", prefix(version));
    let node = |version| format!("{}/bin/node", prefix(version));
    let mut fake =
        Fake::new(Linux, &["/bin/node"]).set("PATH", &format!("/bin:{}/bin", prefix("v20.1.0")));
    fake.files.extend(
        ["v9.0.0", "v20.1.0", "v24.0.0"]
            .into_iter()
            .flat_map(|version| [script(version), node(version)]),
    );
    let fake = fake.link(&format!("{}/bin/dsh", prefix("v20.1.0")), &script("v20.1.0"));
    let expected = [("PATH", "v20.1.0"), ("nvm", "v24.0.0"), ("nvm", "v9.0.0")];
    assert_eq!(
        fake.found(),
        expected.map(|(origin, version)| format!(
            "{origin}: {} {}",
            node(version),
            script(version)
        ))
    );
}

#[test]
fn a_checkout_lies_beside_or_under_our_folder_and_must_be_built() {
    for checkout in ["/tools/deepseek-harness", "/tools/mcp/deepseek-harness"] {
        let script = format!("{checkout}/apps/cli/lib/bin.js");
        let built = Fake::new(Linux, &[&script, "/usr/bin/node"]);
        assert_eq!(built.found(), [format!("checkout: /usr/bin/node {script}")]);
        let unbuilt = Fake::new(Linux, &[&format!("{checkout}/apps/cli/package.json")]);
        assert!(unbuilt.tried().contains(&format!("{checkout} is not built: run `pnpm install`")));
    }
}

#[test]
fn a_package_with_no_node_of_its_own_is_proposed_with_each() {
    let script = format!("/home/li wei/.npm/_npx/1/{SCRIPT}");
    let nvm = "/home/li wei/.nvm/versions/node/v24.0.0/bin/node";
    let fake = Fake::new(Linux, &[&script, "/usr/bin/node", nvm]).set("PATH", "/usr/bin:/bin");
    let found = fake.link("/bin/node", "/usr/bin/node").found();
    assert_eq!(found, ["/usr/bin/node", nvm].map(|node| format!("npx: {node} {script}")));
}

#[test]
fn a_missing_node_gets_advice() {
    let fake = Fake::new(Linux, &[&format!("/usr/lib/{SCRIPT}")]);
    assert!(fake.found().is_empty() && fake.tried().contains("needs Node.js, and none was found"));
}

#[test]
fn what_the_user_names_is_the_only_candidate() {
    let files = [
        "/bin/dsh",
        "/bin/node",
        "/shop/dsh",
        "/home/li wei/p/lib/bin.js",
        "/c/apps/cli/lib/bin.js",
    ];
    for (name, value, expected) in [
        ("DSH_BIN", "/shop/dsh", "/shop/dsh"),
        ("DSH_BIN", "~/p/lib/bin.js", "/bin/node /home/li wei/p/lib/bin.js"),
        ("DSH_ROOT", "/home/li wei/p/", "/bin/node /home/li wei/p/lib/bin.js"),
        ("DSH_ROOT", "/c", "/bin/node /c/apps/cli/lib/bin.js"),
    ] {
        let fake = Fake::new(Linux, &files)
            .set("PATH", "/bin")
            .set(name, value)
            .set("DSH_ROOT", "/ignored");
        assert_eq!(fake.found(), [format!("{name}: {expected}")]);
        assert!(fake.locate().unwrap().candidates[0].explicit);
    }
}

#[test]
fn a_wrong_value_is_an_error_and_never_falls_through() {
    for (name, value, advice) in [
        ("DSH_BIN", "/nope", "does not exist"),
        ("DSH_BIN", "dsh", "not an absolute path"),
        ("DSH_BIN", "/c", "goes in DSH_ROOT"),
        ("DSH_BIN", "/plain", "chmod +x"),
        ("DSH_BIN", "/c/apps/cli/lib/bin.js", "is not built"),
        ("DSH_BIN", "/p/lib/bin.js", "needs Node.js"),
        ("DSH_ROOT", "/nope", "does not exist"),
        ("DSH_ROOT", "/bin", "neither a checkout"),
        ("DSH_ROOT", "/bin/dsh", "goes in DSH_BIN"),
        ("DSH_ROOT", "/c", "is not built"),
    ] {
        let fake =
            Fake::new(Linux, &["/bin/dsh", "/plain", "/c/apps/cli/package.json", "/p/lib/bin.js"]);
        let error = fake.set("PATH", "/bin").set(name, value).locate().unwrap_err();
        assert!(
            error.starts_with(&format!("{name} is set to {value}")) && error.contains(advice),
            "{error}"
        );
    }
}

#[test]
fn nothing_in_the_workspace_is_looked_at() {
    let files = [
        "/shop/bin/dsh",
        "/shop/bin/node",
        &format!("/usr/lib/{SCRIPT}"),
        &format!("/shop/profiles/{SCRIPT}"),
    ];
    let fake = Fake::new(Linux, &files)
        .set("PATH", ".:bin:/shop/bin")
        .set("DSH_HOME", "/shop")
        .set("NVM_DIR", "/shop");
    assert!(fake.found().is_empty() && fake.tried().contains("PATH: skipped /shop/bin"));
    let asked = fake.asked.borrow();
    assert!(
        asked.iter().all(|path| path.starts_with('/') && !path.starts_with("/shop")),
        "{asked:?}"
    );
}

#[test]
fn a_link_into_the_workspace_is_not_proposed() {
    let fake =
        Fake::new(Linux, &["/shop/bin/dsh", "/shop/bin/node", &format!("/usr/lib/{SCRIPT}")]);
    let fake = fake.link("/linked", "/shop/bin").set("PATH", "/linked");
    assert!(fake.found().is_empty() && fake.tried().contains("skipped /shop/bin/dsh"));
}

#[test]
fn a_fruitless_search_is_short_and_names_every_place() {
    let fake = Fake::new(Macos, &[]).set("PATH", "/bin:/usr/bin");
    let tried = fake.tried();
    let origins: Vec<_> = tried.lines().filter_map(|line| line.split(':').next()).collect();
    let expected =
        "DSH_BIN and DSH_ROOT,PATH,DSH_HOME,npm,pnpm,nvm,npx,desktop app,checkout,dsh-mcp setup";
    assert_eq!(origins.join(","), expected);
    assert!(tried.contains("PATH: not in /bin, /usr/bin"));
    assert!(fake.asked.borrow().len() <= 20, "{:?}", fake.asked);
}
