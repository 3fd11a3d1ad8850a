//! Everything that a call can answer with. It stays typed until a front end prints it.

use serde_json::json;

use super::format::{Format, clip, escape};
use super::list::List;
use super::parts::Page;
use super::run::{self, RunReport};
use super::sheet::{Printout, Sheet};
use crate::run::{ErrorCode, RunError, State};

#[derive(Debug)]
pub struct Response {
    pub content: Content,
    pub format: Format,
}

#[derive(Debug)]
pub enum Content {
    Run(Box<RunReport>),
    Page(Box<Page>),
    Runs(List),
    /// A request that `dsh_confirm` or `dsh_deny` settles.
    Awaiting {
        id: String,
        question: String,
    },
    Declined,
    /// Nothing ran, so there is no report.
    Refused(RunError),
    /// Named facts, then the plugins.
    Status {
        facts: Vec<(&'static str, String)>,
        plugins: Vec<String>,
    },
    /// Text that is bounded already.
    Plain(String),
    /// As much as fits from `offset`. With a resource's name, the rest can be fetched.
    Document {
        text: String,
        offset: usize,
        resource: Option<String>,
    },
}

impl Response {
    pub fn text(content: Content) -> Self {
        Self { content, format: Format::Text }
    }

    pub fn print(&self) -> Printout {
        let format = self.format;
        let mut sheet =
            Sheet::new(format, matches!(self.content, Content::Declined | Content::Refused(_)));
        match &self.content {
            Content::Run(report) => return run::report(report, format),
            Content::Page(page) => return page.print(format),
            Content::Runs(list) => return list.print(format),
            Content::Plain(text) => {
                return Printout { text: escape(text), json: None, is_error: false };
            }
            Content::Awaiting { id, question } => {
                sheet.fact("state", "awaiting-confirmation");
                sheet.fact("requestId", &**id);
                let approve = json!({"requestId": id, "approve": true});
                sheet.fact(
                    "next",
                    format!("dsh_confirm {approve} if the user agrees, else dsh_deny"),
                );
                return sheet.with_body("request", question, 0, |_| None);
            }
            Content::Document { text, offset, resource } => {
                return sheet.with_body("text", text, *offset, |offset| {
                    Some(format!(
                        "dsh_plugin_contract {}",
                        json!({"resource": resource.as_ref()?, "offset": offset})
                    ))
                });
            }
            Content::Declined => {
                sheet.fact("state", State::Cancelled.to_string());
                sheet.fact("exitCode", 1);
                let message = "the request was not approved, so nothing was spent or changed. Ask \
                               the user how to go on.";
                run::write_error(&mut sheet, &ErrorCode::Cancelled.because(message));
            }
            // The text says that it is an error, since some clients lose the flag.
            Content::Refused(error) if format == Format::Text => {
                let text =
                    escape(&format!("Error: {}", clip(&error.headed(), sheet.share(96), format)));
                return Printout { text, json: None, is_error: true };
            }
            Content::Refused(RunError { code, message }) => {
                sheet.field(
                    "error",
                    json!({"code": code, "message": clip(message, sheet.share(96), format)}),
                );
            }
            Content::Status { facts, plugins } => {
                facts.iter().for_each(|(name, text)| sheet.line(name, text, 4000));
                sheet.line("plugins", &plugins.len().to_string(), usize::MAX);
                let left_out = sheet.list("plugins", plugins, sheet.share(50), |sheet, plugin| {
                    sheet.item(plugin);
                    json!(plugin)
                });
                if left_out > 0 {
                    sheet.item(&format!("and {left_out} more: `dsh-mcp plugin list`"));
                }
            }
        }
        sheet.finish()
    }
}
