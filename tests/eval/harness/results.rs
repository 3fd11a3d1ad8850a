//! The folder of results. Each trial is added as it ends, so an interrupted run loses only one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::options::Conditions;
use super::outcome::{Arm, Outcome};
use super::task::Task;

const CONDITIONS: &str = "conditions.json";
const OUTCOMES: &str = "results.jsonl";

pub struct Results {
    pub folder: PathBuf,
    conditions: Conditions,
    outcomes: Vec<Outcome>,
}

impl Results {
    /// Writes nothing.
    pub fn open(folder: Option<PathBuf>, conditions: &Conditions) -> anyhow::Result<Self> {
        let folder = folder.unwrap_or_else(|| {
            let now = jiff::Timestamp::now().to_string().replace(':', "");
            let name = now.split('.').next().unwrap_or_default();
            Path::new(env!("CARGO_MANIFEST_DIR")).join("target/eval").join(name)
        });
        let file = folder.join(OUTCOMES);
        let lines = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("reading {}", file.display()))?,
        };
        let outcomes = lines.lines().map(serde_json::from_str).collect::<Result<Vec<_>, _>>();
        let outcomes = outcomes.with_context(|| format!("reading {}", file.display()))?;
        if !outcomes.is_empty() {
            let file = folder.join(CONDITIONS);
            let earlier = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
            ensure!(
                serde_json::from_str::<Conditions>(&earlier)? == *conditions,
                "{} holds trials with other options. Use another --out, or the same options: \
                 {earlier}",
                folder.display()
            );
        }
        Ok(Self { folder, conditions: conditions.clone(), outcomes })
    }

    pub fn create(&self) -> anyhow::Result<()> {
        let conditions = serde_json::to_string(&self.conditions)?;
        fs::create_dir_all(&self.folder)
            .and_then(|()| fs::write(self.folder.join(CONDITIONS), conditions))
            .with_context(|| format!("writing in {}", self.folder.display()))
    }

    pub fn logs(&self, task: &Task, arm: Arm) -> PathBuf {
        self.folder.join(&task.name).join(arm.to_string().replace(' ', "-"))
    }

    pub fn add(&mut self, outcome: Outcome) -> anyhow::Result<()> {
        let line = serde_json::to_string(&outcome)? + "\n";
        let mut file =
            File::options().create(true).append(true).open(self.folder.join(OUTCOMES))?;
        file.write_all(line.as_bytes())?;
        self.outcomes.push(outcome);
        Ok(())
    }

    pub fn find(&self, task: &Task, arm: Arm) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| outcome.task == task.name && outcome.arm == arm)
    }

    /// Of the tasks that have both trials, in the order of `Arm::BOTH`.
    pub fn pairs(&self, tasks: &[Task]) -> Vec<[&Outcome; 2]> {
        let pair = |task| Some([self.find(task, Arm::Without)?, self.find(task, Arm::With)?]);
        tasks.iter().filter_map(pair).collect()
    }
}
