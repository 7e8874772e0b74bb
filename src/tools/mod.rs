//! The three tools, as one service that is independent of the transport and of the JVM.

mod arguments;
mod r#await;
mod call;
mod cancel;
mod definitions;
mod error;
mod eval;
mod output_reader;
mod render;
mod result;
mod schema;
mod service;
mod status_report;
mod tasks;

pub(crate) use call::Call;
pub use definitions::{describe_server, list_protocol_versions, list_schemas, list_tools};
pub(crate) use error::RequestError;
pub(crate) use output_reader::OutputReader;
pub use render::render_footer;
pub(crate) use result::{DeliveryGuard, ToolResult};
pub(crate) use service::{Caller, ToolService};
pub(crate) use tasks::TaskState;

pub(crate) use crate::registry::Identity;
