//! One version of one plugin, and the calls into it.

use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::bindings::host::SourceFile;
use super::bindings::{
    Call, Check, Conclusion, Field, Findings, Machine, Opening, Outcome, Plan, Rendered, Value,
    Verdict,
};
use super::cache::{Cache, Entry};
use super::capabilities::{Grant, Reach};
use super::code::Code;
use super::content::ContentHash;
use super::description::Description;
use super::sandbox::Linked;
use super::services::Services;
use super::{PluginError, validate};
use crate::config::{Config, lock};

pub struct Guest {
    pub name: String,
    /// Of the plugin's file: for a pack, the document and not the component that reads it.
    pub hash: ContentHash,
    code: Arc<Code>,
    source: Option<Arc<SourceFile>>,
    settings: Vec<Field>,
    cached: Arc<Entry>,
    description: OnceCell<Arc<Description>>,
    /// Why the last try to get the description failed.
    failure: Mutex<Option<PluginError>>,
}

impl Guest {
    pub fn new(
        config: &Config,
        name: &str,
        code: Arc<Code>,
        source: Option<SourceFile>,
    ) -> Arc<Self> {
        let hash = match &source {
            Some(source) => ContentHash::of(source.text.as_bytes()),
            None => code.hash.clone(),
        };
        let table = config.settings.plugins.get(name).into_iter().flat_map(|table| &table.own);
        let settings: Vec<_> = table
            .filter_map(|(name, value)| Some(Field { name: name.clone(), value: setting(value)? }))
            .collect();
        let inputs = format!("{name} {hash} {} {settings:?}", code.hash);
        let cached = Arc::new(Cache::new(&config.dirs).entry("description", &inputs));
        let description = OnceCell::new_with(cached.load());
        let source = source.map(Arc::new);
        Arc::new(Self {
            name: name.into(),
            hash,
            code,
            source,
            settings,
            cached,
            description,
            failure: Mutex::default(),
        })
    }

    /// `None` until `describe` has finished once, in this process or an earlier one.
    pub fn description(&self) -> Option<Result<&Description, PluginError>> {
        self.description
            .get()
            .map(|known| Ok(&**known))
            .or_else(|| lock(&self.failure).clone().map(Err))
    }

    /// Only a success is remembered: the machine may have been asleep, or out of descriptors.
    pub async fn describe(&self) -> Result<&Arc<Description>, PluginError> {
        let describe = || async {
            let description = Arc::new(self.ask_for_description().await?);
            let (entry, stored) = (self.cached.clone(), description.clone());
            let stored = tokio::task::spawn_blocking(move || entry.store(&stored)).await;
            stored.map_err(|error| self.failure(error.to_string()))?;
            Ok(description)
        };
        let described = self.description.get_or_try_init(describe).await;
        described.inspect_err(|error: &PluginError| *lock(&self.failure) = Some(error.clone()))
    }

    async fn ask_for_description(&self) -> Result<Description, PluginError> {
        let linked = self.linked().await?;
        let manifest =
            linked.call(self.grant(&[], Reach::Nothing), None, |mut store, instance| async move {
                linked.about.load(&mut store, &instance)?.call_describe(&mut store).await
            });
        let manifest = manifest.await.map_err(|cause| self.failure(cause))?;
        let grant = self.grant(&manifest.settings, Reach::Nothing);
        let offers = linked.call(grant, None, |mut store, instance| async move {
            let mut variables = None;
            if let Some(locator) = &linked.locator {
                let locator = locator.load(&mut store, &instance)?;
                variables = Some(locator.call_variables(&mut store).await?);
            }
            let tools = match &linked.templates {
                Some(templates) => {
                    templates.load(&mut store, &instance)?.call_tools(&mut store).await?
                }
                None => Ok(Vec::new()),
            };
            Ok(tools.map(|tools| (tools, variables)))
        });
        self.accept(offers.await, |(tools, locator)| {
            let post_processor = linked.post_processor.is_some();
            validate::description(Description { manifest, tools, post_processor, locator })
        })
    }

    pub async fn render(&self, call: &Call) -> Result<Rendered, PluginError> {
        let (linked, grant) = self.ready(Reach::Workspace(call.cwd.as_str().into())).await?;
        let templates = self.export(&linked.templates, "templates")?;
        let rendered = linked.call(grant, None, |mut store, instance| async move {
            templates.load(&mut store, &instance)?.call_render(&mut store, call).await
        });
        self.accept(rendered.await, validate::rendered)
    }

    /// The prompt is unchanged if it has no pre-processor.
    pub async fn prepare(
        &self,
        opening: &Opening,
        services: &mut dyn Services,
    ) -> Result<String, PluginError> {
        let (linked, grant) = self.ready(reach(&opening.call, services)).await?;
        let Some(processor) = &linked.pre_processor else { return Ok(opening.prompt.clone()) };
        let prompt = linked.call(grant, Some(services), |mut store, instance| async move {
            processor.load(&mut store, &instance)?.call_prepare(&mut store, opening).await
        });
        self.accept(prompt.await, |prompt| validate::prompt(&prompt).map(|()| prompt))
    }

    pub async fn process(
        &self,
        outcome: &Outcome,
        services: &mut dyn Services,
    ) -> Result<Verdict, PluginError> {
        let (linked, grant) = self.ready(reach(&outcome.call, services)).await?;
        if linked.post_processor.is_none() && linked.pre_processor.is_some() {
            let (notes, warnings, checks) = Default::default();
            return Ok(Verdict { answer: None, notes, warnings, checks, follow_up: None });
        }
        let processor = self.export(&linked.post_processor, "post-processor")?;
        let verdict = linked.call(grant, Some(services), |mut store, instance| async move {
            processor.load(&mut store, &instance)?.call_process(&mut store, outcome).await
        });
        self.accept(verdict.await, validate::verdict)
    }

    pub async fn plan(&self, call: &Call) -> Result<Plan, PluginError> {
        let (linked, grant) = self.ready(Reach::Workspace(call.cwd.as_str().into())).await?;
        let Some(conductor) = &linked.conductor else { return Ok(Plan::Delegate(None)) };
        let plan = linked.call(grant, None, |mut store, instance| async move {
            conductor.load(&mut store, &instance)?.call_plan_for(&mut store, call).await
        });
        plan.await.map_err(|cause| self.failure(cause))
    }

    /// Its conclusion, as a verdict.
    pub async fn conduct(
        &self,
        call: &Call,
        services: &mut dyn Services,
    ) -> Result<Verdict, PluginError> {
        let (linked, grant) = self.ready(reach(call, services)).await?;
        let conductor = self.export(&linked.conductor, "conductor")?;
        let conclusion = linked.call(grant, Some(services), |mut store, instance| async move {
            conductor.load(&mut store, &instance)?.call_conduct(&mut store, call).await
        });
        self.accept(conclusion.await, |Conclusion { answer, checks }| {
            let checks = checks.into_iter().map(|it| Check {
                name: it.name,
                passed: it.passed,
                detail: it.detail,
            });
            let (notes, warnings) = Default::default();
            validate::verdict(Verdict {
                answer: Some(answer),
                notes,
                warnings,
                checks: checks.collect(),
                follow_up: None,
            })
        })
    }

    pub async fn locate(&self, machine: &Machine) -> Result<Findings, PluginError> {
        let (linked, grant) = self.ready(Reach::Lookup).await?;
        let locator = self.export(&linked.locator, "locator")?;
        let findings = linked.call(grant, None, |mut store, instance| async move {
            locator.load(&mut store, &instance)?.call_locate(&mut store, machine).await
        });
        self.accept(findings.await, validate::findings)
    }

    /// From here on the code is in memory, and depends on no file.
    pub async fn load_post_processor(&self) -> Result<(), PluginError> {
        self.describe().await?;
        let linked = self.linked().await?;
        linked.pre_processor.as_ref().map_or_else(
            || self.export(&linked.post_processor, "post-processor").map(drop),
            |_| Ok(()),
        )
    }

    pub async fn linked(&self) -> Result<&Linked, PluginError> {
        self.code.linked().await.map_err(|error| self.failure(format!("{error:#}")))
    }

    async fn ready(&self, reach: Reach) -> Result<(&Linked, Grant), PluginError> {
        let grant = self.grant(&self.describe().await?.manifest.settings, reach);
        Ok((self.linked().await?, grant))
    }

    fn grant(&self, settings: &[String], reach: Reach) -> Grant {
        let settings = self.settings.iter().filter(|field| settings.contains(&field.name));
        let (plugin, source) = (self.name.clone(), self.source.clone());
        Grant { plugin, settings: settings.cloned().collect(), source, reach }
    }

    fn export<'a, T>(&self, export: &'a Option<T>, interface: &str) -> Result<&'a T, PluginError> {
        export.as_ref().ok_or_else(|| self.failure(format!("it exports no {interface}")))
    }

    /// Nothing that a guest returns is used before it has passed `check`.
    fn accept<T, U>(
        &self,
        returned: Result<Result<T, String>, String>,
        check: impl FnOnce(T) -> anyhow::Result<U>,
    ) -> Result<U, PluginError> {
        let answer = returned.map_err(|cause| self.failure(cause))?;
        let value = answer.map_err(|message| PluginError::refusal(&self.name, message))?;
        check(value).map_err(|error| self.failure(format!("{error:#}")))
    }

    fn failure(&self, message: String) -> PluginError {
        PluginError::failure(&self.name, message)
    }
}

fn reach(call: &Call, services: &dyn Services) -> Reach {
    Reach::Workspace(services.workspace().unwrap_or_else(|| call.cwd.as_str().into()))
}

/// `None` for what the contract has no shape for: tables, dates and lists of anything but text.
pub fn setting(value: &toml::Value) -> Option<Value> {
    Some(match value {
        toml::Value::String(text) => Value::Text(text.clone()),
        toml::Value::Integer(integer) => Value::Integer(*integer),
        toml::Value::Float(number) => Value::Number(*number),
        toml::Value::Boolean(flag) => Value::Boolean(*flag),
        toml::Value::Array(_) => Value::Texts(value.clone().try_into().ok()?),
        toml::Value::Datetime(_) | toml::Value::Table(_) => return None,
    })
}
