//! What tracking adds to a run, beside `git status`. `DSH_MCP_BENCH_REPOSITORY` adds a clone of
//! any repository to the generated ones.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use dsh_mcp::changes::{Author, ChangeStore, Mirror, Sharing};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const FILES_IN_FOLDER: usize = 20;
const ROUNDS: usize = 7;
const EDITS: usize = 3;
/// Set for a process that tracks one run, so that its peak memory is that run's alone.
const SAMPLE: &str = "DSH_MCP_BENCH_TRACKING_SAMPLE";
const FIGURES: &str = "figures:";

#[derive(Clone, Copy)]
struct Sample {
    ms: f64,
    command_ms: f64,
    peak_mb: f64,
}

pub fn run() {
    if let Some(scratch) = std::env::var_os(SAMPLE) {
        return track_one_run(&Bed { scratch: scratch.into() });
    }
    println!(
        "\n| Workspace | Files | `git status` | First run | Later runs | A command | Peak memory |"
    );
    println!("|---|---:|---:|---:|---:|---:|---:|");
    let mut copies = Vec::new();
    for files in SIZES {
        Bed::with(|bed| {
            generate(&bed.workspace(), files);
            bed.git(&["init", "--quiet"]);
            // Straight into a pack: writing loose objects would take minutes.
            bed.git(&["-c", "core.bigFileThreshold=1", "add", "--all"]);
            bed.git(&["commit", "--quiet", "--message", "Start"]);
            // As a clone has them.
            bed.git(&["repack", "-adq"]);
            bed.measure("repository");
            bed.clean();
            copies.extend((files > 1000).then(|| bed.measure_copies(files)));
            fs::remove_dir_all(bed.workspace().join(".git")).unwrap();
            bed.measure("plain folder");
        });
    }
    if let Ok(source) = std::env::var("DSH_MCP_BENCH_REPOSITORY") {
        Bed::with(|bed| {
            bed.git(&["clone", "--quiet", &source, "."]);
            bed.measure("given repository");
        });
    }
    crate::timing::heading(&["Files", "`git worktree add`", "First copy", "Later copies"]);
    println!("{}", copies.join("\n"));
}

/// A workspace, with a data directory beside it.
struct Bed {
    scratch: PathBuf,
}

impl Bed {
    fn with(work: impl FnOnce(&Self)) {
        let scratch = tempfile::tempdir().unwrap();
        let bed = Self { scratch: dunce::canonicalize(&scratch).unwrap() };
        fs::create_dir(bed.workspace()).unwrap();
        work(&bed);
    }

    fn workspace(&self) -> PathBuf {
        self.scratch.join("work")
    }

    fn data(&self) -> PathBuf {
        self.scratch.join("data")
    }

    fn git(&self, arguments: &[&str]) {
        // By its full path, or starting it would fork this large process and inflate the baseline.
        let mut git = Command::new(which::which("git").unwrap());
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.current_dir(self.workspace()).env("HOME", &self.scratch);
        git.args(["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]);
        let output = git.args(["-c", "gc.auto=0"]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = walkdir::WalkDir::new(self.workspace()).into_iter();
        let entries = entries.filter_entry(|entry| entry.file_name() != ".git").map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
    }

    fn clean(&self) {
        self.git(&["checkout", "--quiet", "."]);
        self.git(&["clean", "-fdq"]);
    }

    /// Makes the checkout clean, with an index that spares `git status` all reading.
    fn time_git_status(&self) -> f64 {
        let status = || self.git(&["status", "--porcelain", "-uall"]);
        self.clean();
        // Git rereads the files that are as young as its index, to the second.
        std::thread::sleep(Duration::from_millis(1100));
        status();
        let start = Instant::now();
        status();
        start.elapsed().as_secs_f64() * 1000.0
    }

    fn sample(&self) -> Sample {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.arg("tracking").env(SAMPLE, &self.scratch).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let figures = printed.split_once(FIGURES).unwrap().1.split_whitespace();
        let mut figures = figures.map(|figure| figure.parse().unwrap());
        Sample {
            ms: figures.next().unwrap(),
            command_ms: figures.next().unwrap(),
            peak_mb: figures.next().unwrap(),
        }
    }

    /// Each round has a new worktree and a new copy. They are removed at the end, as removing slows the disk.
    fn measure_copies(&self, files: usize) -> String {
        let [mut worktree, mut first, mut later] = [const { Vec::new() }; 3];
        let time = |times: &mut Vec<f64>, work: &dyn Fn()| {
            assert!(Command::new("sync").status().unwrap().success());
            let start = Instant::now();
            work();
            times.push(start.elapsed().as_secs_f64() * 1000.0);
        };
        for round in 0..3 {
            self.time_git_status();
            time(&mut worktree, &|| {
                self.git(&["worktree", "add", "--detach", &format!("../tree-{round}")])
            });
            let mirror = Mirror {
                folder: self.scratch.join(format!("copy-{round}")),
                sharing: Sharing::Layers,
            };
            let copy = || {
                drop(
                    ChangeStore::new(&self.data())
                        .held("r-copy")
                        .begin(&self.workspace(), &mirror, false)
                        .unwrap(),
                )
            };
            time(&mut first, &copy);
            self.files()
                .step_by(100)
                .take(EDITS)
                .for_each(|path| fs::write(path, "edited\n").unwrap());
            time(&mut later, &copy);
            fs::remove_dir_all(self.data()).unwrap();
        }
        self.clean();
        let [worktree, first, later] = [worktree, first, later].map(|times| median(times).unwrap());
        format!("| {files} | {worktree:.0} ms | {first:.0} ms | {later:.0} ms |")
    }

    fn measure(&self, name: &str) {
        let (files, in_git) = (self.files().count(), self.workspace().join(".git").exists());
        let (mut status, mut first, mut later) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            status.extend(in_git.then(|| self.time_git_status()));
            first.push(self.sample());
            later.push(self.sample());
            fs::remove_dir_all(self.data()).unwrap();
        }
        let status = median(status);
        let cell = |samples: &[Sample], pick: fn(&Sample) -> f64| {
            let ms = median(samples.iter().map(pick).collect()).unwrap();
            let ratio = status.map(|status| format!(" ({:.1}×)", ms / status));
            format!("{ms:.0} ms{}", ratio.unwrap_or_default())
        };
        let peak = first.iter().chain(&later).map(|sample| sample.peak_mb).fold(f64::NAN, f64::max);
        let status = status.map_or(String::new(), |ms| format!("{ms:.0} ms"));
        let command = cell(&later, |it| it.command_ms);
        let (first, later) = (cell(&first, |it| it.ms), cell(&later, |it| it.ms));
        println!("| {name} | {files} | {status} | {first} | {later} | {command} | {peak:.0} MB |");
    }
}

/// Distinct files of about 1 KB, three folders deep.
pub fn generate(workspace: &Path, files: usize) {
    for number in 0..files {
        let folder = number / FILES_IN_FOLDER;
        let folder = workspace.join(format!("package-{}/src/part-{folder}", folder / 50));
        fs::create_dir_all(&folder).unwrap();
        let line = |line| format!("pub const VALUE_{line}: usize = {};\n", number * line);
        let content: String = (1..=30).map(line).collect();
        fs::write(folder.join(format!("module_{number}.rs")), content).unwrap();
    }
    fs::write(workspace.join(".gitignore"), "target/\nnode_modules/\n*.log\n").unwrap();
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The calls that the server makes for a run of one command.
fn track_one_run(bed: &Bed) {
    let edited: Vec<_> = bed.files().step_by(100).take(EDITS).collect();
    let (tracker, id) = (ChangeStore::new(&bed.data()), format!("r-{}", std::process::id()));
    let start = Instant::now();
    let mut tracking = tracker.begin(&id, &bed.workspace()).unwrap();
    let beginning = start.elapsed();
    tracking.observe(Author::Others).unwrap();
    let before_command = start.elapsed();

    for path in &edited {
        writeln!(fs::File::options().append(true).open(path).unwrap(), "// {id}").unwrap();
    }
    fs::write(bed.workspace().join(format!("{id}.txt")), "added\n").unwrap();

    let start = Instant::now();
    tracking.observe(Author::RUN).unwrap();
    let command_ms = (before_command - beginning + start.elapsed()).as_secs_f64() * 1000.0;
    tracking.changes(Author::Others).unwrap();
    let changes = tracking.finish().unwrap();
    let ms = (before_command + start.elapsed()).as_secs_f64() * 1000.0;
    assert_eq!((changes.files.len(), &*changes.warnings), (edited.len() + 1, &[][..]));
    println!("{FIGURES} {ms} {command_ms} {}", peak_mb("self").unwrap_or(f64::NAN));
}

/// Only Linux tells.
pub fn peak_mb(process: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024.0 / 1e6)
}
