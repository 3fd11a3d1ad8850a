//! Offers the tools of a template pack: a TOML file whose prompts are Jinja templates.

mod before;
mod format;
mod parameter;
mod source;
mod template;
#[cfg(test)]
mod tests;
mod tool;

use bindings::exports::dsh::plugin::{about, conductor, pre_processor, templates};
use common::children::{Isolation, Processor, Task};
use common::types::{Access, Call};
use conductor::{Conclusion, Plan};
use pre_processor::Opening;
use source::Source;

common::plugin!("preparing-plugin", "dsh:plugin/workspace@0.1.1" => workspace, "dsh:plugin/run@0.1.1" => run, "dsh:plugin/children@0.1.1" => children);

const NO_PACK: &str = "there is no pack to read";

/// None when the host asks about this component itself.
fn source() -> Option<Source> {
    common::log_panics();
    common::host::source().map(|file| Source::new(file.name, &file.text))
}

impl about::Guest for Plugin {
    fn describe() -> about::Manifest {
        let (description, version) = match source().map(|source| source.parse()) {
            None => (env!("CARGO_PKG_DESCRIPTION").into(), env!("CARGO_PKG_VERSION").into()),
            Some(Ok(pack)) => (pack.description, pack.version),
            // `tools` reports the mistake.
            Some(Err(_)) => Default::default(),
        };
        about::Manifest { description, version, settings: Vec::new() }
    }
}

impl templates::Guest for Plugin {
    fn tools() -> Result<Vec<templates::Tool>, String> {
        source().map_or(Ok(Vec::new()), |source| source.tools())
    }

    fn render(call: Call) -> Result<templates::Rendered, String> {
        source().ok_or(NO_PACK)?.render(&call)
    }
}

impl pre_processor::Guest for Plugin {
    fn prepare(Opening { call, options, prompt, continues }: Opening) -> Result<String, String> {
        if continues {
            return Ok(prompt);
        }
        let source = source().ok_or(NO_PACK)?;
        let rendered = source.tool(&call)?.render(
            &call,
            common::text_of(&options, template::ITEM),
            before::run,
        );
        Ok(rendered.map_err(|mistake| source.report(mistake))?.prompt)
    }
}

impl conductor::Guest for Plugin {
    fn plan_for(call: Call) -> Plan {
        match source().and_then(|source| source.tool(&call).ok()) {
            Some(tool) if tool.for_each.is_some() => Plan::Conduct,
            tool => Plan::Delegate(tool.as_ref().and_then(isolation)),
        }
    }

    fn conduct(call: Call) -> Result<Conclusion, String> {
        let source = source().ok_or(NO_PACK)?;
        let tool = source.tool(&call)?;
        let access =
            if tool.access == format::Access::Write { Access::Write } else { Access::ReadOnly };
        let task = |item: &str| {
            let rendered = tool
                .render(&call, Some(item), before::describe)
                .map_err(|mistake| source.report(mistake))?;
            let templates::Rendered { prompt, processors, model, effort } = rendered;
            let processor = |templates::Processor { plugin, options, required }| Processor {
                plugin,
                options,
                required,
            };
            let (processors, isolate) = (
                processors.into_iter().map(processor).collect(),
                isolation(&tool).or(Some(Isolation::Merge)),
            );
            Ok(Task { title: item.into(), prompt, access, isolate, processors, model, effort })
        };
        Ok(common::conclusion!(common::items::run_each(
            tool.items(&call).unwrap_or_default(),
            task
        )))
    }
}

fn isolation(tool: &format::Tool) -> Option<Isolation> {
    tool.isolate.as_ref().map(|isolate| match isolate.get_ref() {
        format::Isolate::Merge => Isolation::Merge,
        format::Isolate::Hold => Isolation::Hold,
    })
}
