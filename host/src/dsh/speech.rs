//! What the agent says and thinks, put together from ACP's updates.

use agent_client_protocol::v1::schema::{ContentBlock, ContentChunk, SessionUpdate};

#[derive(Debug, Default)]
pub struct Speech {
    pub reasoning: String,
    /// The latest message. Narration before a tool call comes the same way as the answer.
    pub message: String,
    /// No tool call followed `message`.
    is_last: bool,
    message_id: Option<String>,
    thought_id: Option<String>,
}

impl Speech {
    pub(super) fn begin_turn(&mut self) {
        self.is_last = false;
    }

    pub(super) fn hear(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let (id, text) = parts(&chunk);
                if !self.is_last || id != self.message_id {
                    self.message.clear();
                }
                (self.message_id, self.is_last) = (id, true);
                self.message.push_str(text);
            }
            SessionUpdate::AgentThoughtChunk(chunk) => {
                let (id, text) = parts(&chunk);
                if id != self.thought_id && !self.reasoning.is_empty() {
                    self.reasoning.push_str("\n\n");
                }
                self.thought_id = id;
                self.reasoning.push_str(text);
            }
            SessionUpdate::ToolCall(_) => self.is_last = false,
            _ => {}
        }
    }

    /// The model meant to call a tool, and its markup came as text. Quoting such markup is fine.
    pub fn is_garbled(&self) -> bool {
        const MARKUP: [&str; 7] = [
            "<｜DSML｜",
            "<｜｜DSML｜",
            "<|DSML|",
            "<｜tool▁call",
            "<tool_call>",
            "<function_calls>",
            "<invoke name=",
        ];
        let mut unquoted =
            self.message.split("```").step_by(2).flat_map(|prose| prose.split('`').step_by(2));
        unquoted.any(|text| MARKUP.iter().any(|markup| text.contains(markup)))
    }

    pub(super) fn has_answer(&self) -> bool {
        self.is_last && !self.message.trim().is_empty()
    }
}

fn parts(chunk: &ContentChunk) -> (Option<String>, &str) {
    let text = if let ContentBlock::Text(content) = &chunk.content { &*content.text } else { "" };
    (chunk.message_id.as_ref().map(ToString::to_string), text)
}
