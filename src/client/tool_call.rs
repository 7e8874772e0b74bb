//! One tool call, on the MCP revision that needs no handshake.

use anyhow::{Result, anyhow, bail};
use fusee::protocol::result::{
    EVALUATION_ID_KEY, EvaluationId, FILE_NAME_KEY, META_KEY, REPORT_ID_KEY, ResultMetadata,
};
use futures::TryStreamExt;
use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};

use super::connection::{Connection, PROTOCOL_VERSION_KEY};
use super::sanitize_text;

pub struct ToolResult {
    pub text: String,
    pub metadata: ResultMetadata,
}

pub enum Progress<'a> {
    /// The endpoint has admitted the evaluation.
    Started(EvaluationId),
    Message(&'a str),
}

/// Calls `tool`, and fails with the endpoint's explanation if it rejects the call. `file_name` is the
/// file that an eval's code was read from.
pub async fn call_tool(
    connection: &Connection,
    tool: &str,
    arguments: Value,
    file_name: Option<&str>,
    on_progress: impl Fn(Progress),
) -> Result<ToolResult> {
    let meta = json!({
        PROTOCOL_VERSION_KEY: ProtocolVersion::V_2026_07_28,
        "io.modelcontextprotocol/clientInfo": {"name": "fusee", "version": env!("CARGO_PKG_VERSION")},
        "io.modelcontextprotocol/clientCapabilities": {},
        "progressToken": tool,
        REPORT_ID_KEY: true,
        FILE_NAME_KEY: file_name,
    });
    let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
    let request = json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params});
    let is_untrusted = connection.get_endpoint().is_some_and(|endpoint| endpoint.jvm.is_foreign());
    let explain = |error| connection.explain_failure(error);
    let mut messages = connection.send(&request).await.map_err(explain)?;
    while let Some(mut message) = messages.try_next().await.map_err(explain)? {
        if is_untrusted {
            sanitize_strings(&mut message);
        }
        let (params, result) = (&message["params"], &message["result"]);
        if let Some(id) = params["_meta"][EVALUATION_ID_KEY].as_u64() {
            on_progress(Progress::Started(id));
        } else if let Some(text) = params["message"].as_str() {
            on_progress(Progress::Message(text));
        } else if let Some(cause) = message["error"]["message"].as_str() {
            bail!("{cause}");
        } else if let Some(text) = result["content"][0]["text"].as_str() {
            let Some(metadata) = result["_meta"].get(META_KEY) else { bail!("{text}") };
            let metadata = serde_json::from_value(metadata.clone())?;
            return Ok(ToolResult { text: text.to_owned(), metadata });
        }
    }
    Err(explain(anyhow!("the endpoint closed before it responded; the eval may still be running")))
}

/// Keeps another user's JVM from writing escape sequences to root's terminal.
fn sanitize_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = sanitize_text(text),
        Value::Array(elements) => elements.iter_mut().for_each(sanitize_strings),
        Value::Object(members) => members.values_mut().for_each(sanitize_strings),
        _ => {}
    }
}
