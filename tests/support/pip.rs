use super::{Output, World};

/// Gives the world this machine's pip, with the settings by which that and uv reach its index.
pub fn lend_pip(world: &mut World) {
    let python = |arguments: &[&str]| {
        let name = if cfg!(windows) { "python" } else { "python3" };
        let output = std::process::Command::new(name).args(arguments).output().unwrap();
        Output::from(output).ok(&[]).stdout.trim().to_owned()
    };
    let executable = python(&["-c", "import sys; print(sys.executable)"]);
    if cfg!(windows) {
        let folder = std::path::Path::new(&executable).with_file_name("");
        world.add_to_path(&folder.join(r"Library\bin"));
        world.add_to_path(&folder);
    } else {
        let launcher = format!("#!/bin/sh\nexec {} \"$@\"", shlex::try_quote(&executable).unwrap());
        world.write_executable(world.root.join("bin/python3"), &launcher);
    }
    for line in python(&["-m", "pip", "config", "list"]).lines() {
        let (key, value) = line.split_once('=').unwrap();
        let name = key.rsplit('.').next().unwrap().to_uppercase().replace('-', "_");
        let value = value.trim_matches('\'').replace("\\n", " ");
        let for_uv = [("CERT", "SSL_CERT_FILE"), ("INDEX_URL", "UV_DEFAULT_INDEX")];
        for (_, other) in for_uv.iter().filter(|(of_pip, _)| name == *of_pip) {
            world.set(other, &value);
        }
        world.set(&format!("PIP_{name}"), value);
    }
    for (name, value) in std::env::vars() {
        if name.to_uppercase().ends_with("_PROXY") {
            world.set(&name, value);
        }
    }
}
