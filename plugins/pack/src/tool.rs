//! Checks one `[[tool]]`, and renders calls of it.

use common::shell::Shell;
use common::types::{Access, Call, Value};
use common::{field, value_of, verify_instruction};
use toml::Spanned;

use crate::before::Runner;
use crate::format::{self, Tool};
use crate::parameter::check_name;
use crate::source::Mistake;
use crate::template;
use crate::templates::{self, Processor, Rendered};

const MAX_NAME: usize = 48;
const EFFORTS: [&str; 4] = ["off", "low", "high", "max"];

impl Tool {
    pub fn check(&self) -> Result<templates::Tool, Mistake> {
        self.check_texts()?;
        let mut declared: Vec<_> = self.params.iter().collect();
        declared.sort_by_key(|(name, _)| name.span().start);
        let parameters = declared
            .iter()
            .map(|(name, parameter)| parameter.check(name))
            .collect::<Result<_, _>>()?;
        let names: Vec<_> = declared.iter().map(|(name, _)| name.get_ref().as_str()).collect();
        let outputs = self.before.keys().map(|name| name.get_ref().as_str());
        let item = self.for_each.as_ref().map(|_| template::ITEM);
        let names: Vec<_> = names.into_iter().chain(item).collect();
        template::check(&self.prompt, &Vec::from_iter(names.iter().copied().chain(outputs)))?;
        if let Some(verify) = &self.verify {
            check_is_fixed("verify", verify, &names)?;
        }
        for (name, command) in &self.before {
            check_name(name)?;
            check_is_fixed("before", command, &names)?;
            if names.contains(&name.get_ref().as_str()) {
                return Err(Mistake::at(
                    name,
                    format!("`{name}` names a parameter too: rename one"),
                ));
            }
        }
        self.check_fan_out()?;
        let access = match self.access {
            format::Access::ReadOnly => Access::ReadOnly,
            format::Access::Write => Access::Write,
        };
        let description = self.description.get_ref().trim().into();
        Ok(templates::Tool { name: self.name.to_string(), description, access, parameters })
    }

    fn check_fan_out(&self) -> Result<(), Mistake> {
        if let Some(isolate) =
            self.isolate.as_ref().filter(|_| self.access != format::Access::Write)
        {
            return Err(Mistake::at(isolate, "only a tool that writes can `isolate`: remove it"));
        }
        let kind_of = |name: &str| self.params.get(name).map(|parameter| parameter.kind);
        match &self.for_each {
            Some(list) if kind_of(list.get_ref()) != Some(format::Type::Array) => Err(Mistake::at(
                list,
                format!("`for_each` must name a parameter of type `array`, and `{list}` is none"),
            )),
            Some(list) if kind_of(template::ITEM).is_some() => {
                Err(Mistake::at(list, "`for_each` defines `item`: rename that parameter"))
            }
            _ => Ok(()),
        }
    }

    /// None without `for_each`.
    pub fn items<'a>(&self, call: &'a Call) -> Option<&'a [String]> {
        match value_of(&call.arguments, self.for_each.as_ref()?.get_ref()) {
            Some(Value::Texts(items)) => Some(items),
            _ => Some(&[]),
        }
    }

    fn check_texts(&self) -> Result<(), Mistake> {
        let texts = [
            ("name", Some(&self.name)),
            ("description", Some(&self.description)),
            ("prompt", Some(&self.prompt)),
            ("verify", self.verify.as_ref()),
            ("model", self.model.as_ref()),
        ];
        for (key, text) in
            texts.into_iter().chain(self.protect.iter().map(|glob| ("protect", Some(glob))))
        {
            if let Some(blank) = text.filter(|text| text.get_ref().trim().is_empty()) {
                return Err(Mistake::at(blank, format!("`{key}` is empty")));
            }
        }
        let name = self.name.get_ref();
        if name.len() > MAX_NAME
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        {
            let message = format!(
                "`{name}` cannot name a tool: use up to {MAX_NAME} ASCII letters, digits, `_` and \
                 `-`"
            );
            return Err(Mistake::at(&self.name, message));
        }
        if common::is_reserved("tool", name) {
            return Err(Mistake::at(
                &self.name,
                format!("`{name}` is dsh-mcp's own: rename the tool"),
            ));
        }
        if let Some(effort) =
            self.effort.as_ref().filter(|effort| !EFFORTS.contains(&effort.get_ref().as_str()))
        {
            return Err(Mistake::at(
                effort,
                format!("`{effort}` is not an effort: use {}", EFFORTS.join(", ")),
            ));
        }
        Ok(())
    }

    pub fn render(
        &self,
        call: &Call,
        item: Option<&str>,
        runner: Runner,
    ) -> Result<Rendered, Mistake> {
        let named =
            Vec::from_iter(item.map(|item| field(template::ITEM, Value::Text(item.into()))));
        let call = &Call { arguments: [&call.arguments[..], &named].concat(), ..call.clone() };
        let mut prompt = template::render(self, call, runner)?;
        if prompt.trim().is_empty() {
            return Err(Mistake::at(&self.prompt, "with these arguments the prompt is empty"));
        }
        let (mut processors, mut options) = (Vec::new(), Vec::new());
        if !self.before.is_empty() {
            processors.push(Processor { plugin: None, options: named, required: true });
        }
        if let Some(verify) = &self.verify {
            let command = verify.get_ref().trim();
            let command = item
                .map_or(Ok(command.into()), |item| Shell::of(&call.cwd).with_item(command, item));
            let command = command.map_err(|why| Mistake::at(verify, why))?;
            prompt = format!("{prompt}\n\n{}", verify_instruction(&command));
            options.push(field("verify", Value::Text(command)));
        }
        if !self.protect.is_empty() {
            options.push(field(
                "protect",
                Value::Texts(self.protect.iter().map(Spanned::to_string).collect()),
            ));
        }
        let required = !options.is_empty();
        if self.verify.is_none() && self.access == format::Access::Write {
            options.push(field("last-command", Value::Boolean(true)));
        }
        if !options.is_empty() {
            processors.push(Processor { plugin: Some("delegation".into()), options, required });
        }
        if self.access == format::Access::ReadOnly {
            processors.push(Processor {
                plugin: Some("citations".into()),
                options: Vec::new(),
                required: false,
            });
        }
        let [model, effort] =
            [&self.model, &self.effort].map(|text| text.as_ref().map(Spanned::to_string));
        Ok(Rendered { prompt, processors, model, effort })
    }
}

/// A command is never rendered, since an argument would become shell code there. Braces as such are
/// fine, as in `docker inspect -f '{{.State}}'`.
fn check_is_fixed(
    key: &str,
    command: &Spanned<String>,
    parameters: &[&str],
) -> Result<(), Mistake> {
    let expressions = command.get_ref().split("{{").skip(1);
    let mut names = expressions.filter_map(|rest| {
        rest.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next()
    });
    match names.find(|name| *name == template::CWD || parameters.contains(name)) {
        Some(name) => Err(Mistake::at(
            command,
            format!(
                "`{key}` is a fixed command and cannot use `{name}`, whose value would become \
                 shell code"
            ),
        )),
        None => Ok(()),
    }
}
