//! Responses and questions, in the protocol's types.

use rmcp::model::{
    CallToolResult, ContentBlock, ElicitRequest, ElicitRequestParams, ElicitationSchema,
    InputRequest,
};
use serde_json::Value;

use crate::report::Response;

pub fn result(response: Response) -> CallToolResult {
    let response = response.print();
    let mut result = CallToolResult::success(vec![ContentBlock::text(response.text)]);
    result.is_error = Some(response.is_error);
    result.structured_content = response.json;
    result
}

pub fn approval_request(message: &str) -> InputRequest {
    InputRequest::Elicitation(ElicitRequest::new(form(message)))
}

/// It has a field, since Codex may accept a form that has none without showing it.
pub fn form(message: &str) -> ElicitRequestParams {
    let schema = ElicitationSchema::builder()
        .required_bool_with("approve", |field| field.title("Allow").with_default(true));
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: message.into(),
        requested_schema: schema.build_unchecked(),
    }
}

/// The action is the approval. A field that is left out has its default.
pub fn approves(answer: &Value) -> bool {
    answer["action"] == "accept"
        && matches!(answer["content"]["approve"], Value::Bool(true) | Value::Null)
}
