//! Tells paths from the other things that precede a colon and a number.

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Nothing but a file is written like this.
    Path,
    /// It could also be a host, an image or a product, so the workspace has to bear it out.
    Doubtful,
}

const EXTENSIONS: &str = "astro bash bat c cc cfg cjs clj cmake conf cpp cs csproj css csv cts cxx dart erl ex exs go \
     gradle graphql groovy h hh hpp hs htm html ini ipynb java jl js json jsonc jsx kt kts less \
     lock lua md mdx mjs mk ml mm mts nix php pl properties proto ps1 py pyi rb rs rst sass scala \
     scss sh sol sql svelte swift tex tf toml ts tsx txt vue wit xml yaml yml zig zsh";
const NAMES: &str = "Dockerfile Gemfile Jenkinsfile Makefile Rakefile";
/// Extensions that are top-level domains too, and the ports that give a host away.
const DOMAINS: &str = "cc md mk ml mm pl py rs sh tf";
const PORTS: [u64; 12] = [80, 443, 3000, 3306, 5000, 5432, 6379, 8000, 8080, 8443, 8888, 9000];
const PRODUCTS: &str = "d3.js express.js nest.js next.js node.js nuxt.js react.js three.js vue.js";

/// None for what is no path, or none that can be checked: a time, a ratio, a file elsewhere.
pub fn of(path: &str, line: u64) -> Option<Shape> {
    if path.starts_with(['/', '~', '$', '%']) || path.contains("../") || path.contains(':') {
        return None;
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    if !is_source(name) {
        let could_be_path = !folder.is_empty() || extension(name).is_some();
        return (could_be_path && name.contains(char::is_alphabetic)).then_some(Shape::Doubtful);
    }
    let is_doubtful = match folder.split('/').next() {
        Some("") | None => {
            let is_domain = extension(name).is_some_and(|extension| listed(DOMAINS, extension));
            (is_domain && PORTS.contains(&line)) || name.contains('@') || listed(PRODUCTS, name)
        }
        // `example.com/app.js`, `serde-1.0.2/src/lib.rs`
        Some(first) => first.trim_start_matches('.').contains('.'),
    };
    Some(if is_doubtful { Shape::Doubtful } else { Shape::Path })
}

pub fn is_source(name: &str) -> bool {
    listed(NAMES, name) || extension(name).is_some_and(|extension| listed(EXTENSIONS, extension))
}

pub fn extension(name: &str) -> Option<&str> {
    let (_, extension) = name.rsplit_once('.')?;
    extension.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(extension)
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}
