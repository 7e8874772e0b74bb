//! What a client learns before its first call: the server's instructions, the tools and their
//! schemas. None of it needs a JVM, so `fusee stdio` serves the same definitions.

use std::sync::LazyLock;

use rmcp::model::{
    Implementation, ProtocolVersion, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use serde_json::Value;

use super::schema::derive_schema;
use super::{r#await, cancel, eval};
use crate::protocol::result::ResultMetadata;

const INSTRUCTIONS: &str = r#"Fusee evaluates Clojure inside a running JVM, with access to its live state. Use it to check what the system does, instead of inferring that from source.

Start with eval {"code": "(__r/manual)", "session": "new"}, then pass the session handle from the result's footer on every call. The manual lists the toolkit, whose alias is __r: find vars and their callers, read source, summarize data, watch calls, profile, inspect threads and the heap, reload code and run tests.

Every eval has an id. A slow eval returns the status `running` and continues: await waits for it, cancel stops it, and @(__r/res id) returns its complete value. The footer, whose lines start with `;;`, reports evals that have finished and anything that was truncated or evicted.

Evaluated code changes the live system. Inspect state before you modify it."#;

pub(super) static TOOLS: LazyLock<[Tool; 3]> = LazyLock::new(|| {
    let read_only = || ToolAnnotations::new().read_only(true).destructive(false);
    let destructive = || ToolAnnotations::new().read_only(false).destructive(true);
    [
        Tool::new("eval", eval::DESCRIPTION, derive_schema::<eval::Arguments>())
            .with_annotations(destructive()),
        Tool::new("await", r#await::DESCRIPTION, derive_schema::<r#await::Arguments>())
            .with_annotations(read_only()),
        Tool::new("cancel", cancel::DESCRIPTION, derive_schema::<cancel::Arguments>())
            .with_annotations(destructive()),
    ]
});

/// Returns the result of `tools/list`.
pub fn list_tools() -> Vec<Tool> {
    TOOLS.to_vec()
}

/// Returns the JSON Schema of each tool's arguments, and of `_meta["fusee/result"]`, by name.
pub fn list_schemas() -> Vec<(&'static str, Value)> {
    let arguments = TOOLS.iter().map(|tool| (&*tool.name, tool.schema_as_json_value()));
    arguments.chain([("result", derive_schema::<ResultMetadata>().into())]).collect()
}

/// Returns the capabilities and instructions of a server whose `describe` option is `description`.
pub fn describe_server(description: Option<&str>) -> ServerConfig {
    let system = description.map(|text| format!("This system: {text}\n\n")).unwrap_or_default();
    ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
        .with_server_info(Implementation::new("fusee", env!("CARGO_PKG_VERSION")))
        .with_instructions(system + INSTRUCTIONS)
}

/// Returns the MCP revisions that have the Streamable HTTP transport, oldest first.
pub fn list_protocol_versions() -> &'static [ProtocolVersion] {
    let known = ProtocolVersion::KNOWN_VERSIONS;
    let first_index = known.iter().position(|version| *version == ProtocolVersion::V_2025_03_26);
    &known[first_index.unwrap_or(0)..]
}
