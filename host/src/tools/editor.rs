use super::invocation::{HostTool, Invocation};
use super::listing::Hints;
use crate::calls::Reply;
use crate::config::{Settings, Toolset, blocking};
pub use crate::minimal::editor::Request as Editor;
use crate::minimal::{EDITOR_DESCRIPTION, editor};
use crate::report::Format;

impl HostTool for Editor {
    const NAME: &str = "str_replace_editor";
    const DESCRIPTION: &str = EDITOR_DESCRIPTION;
    const HINTS: Hints = Hints::WRITES;
    const EMPTY_IS_ABSENT: bool = false;

    fn is_offered(settings: &Settings) -> bool {
        settings.toolsets.contains(&Toolset::Minimal)
    }

    async fn call(self, call: Invocation) -> anyhow::Result<Reply> {
        let writes = self.command != "view";
        let dir = call.minimal_dir(writes).await?;
        let texts = [("content", &self.file_text), ("old", &self.old_str), ("new", &self.new_str)];
        let texts: String = texts
            .into_iter()
            .filter_map(|(name, text)| Some(format!("\n\n{name}:\n{}", text.as_ref()?)))
            .collect();
        let question = format!(
            "Let the editor `{}` {}, in {}?{texts}",
            self.command,
            self.path,
            dir.display()
        );
        call.guarded(writes, &question, Format::Text, |call| async move {
            let config = call.host.config.clone();
            Ok(call.plain(&blocking(move || editor::apply(&config, &dir, &self)).await?))
        })
        .await
    }
}
