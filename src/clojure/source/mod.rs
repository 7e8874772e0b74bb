//! The source index: what Clojure files define, require and refer to, known without evaluating
//! them. `runtime::sources` reads and caches the files.

mod analyzer;
mod differences;
mod file;
mod load_order;
mod lookup;
mod outline;
mod position;
mod project;
mod reachability;
mod reader;
mod rename;
mod resolution;
mod syntax;
#[cfg(test)]
mod tests;
mod usages;

pub use differences::{Difference, find_differences};
pub use file::{Load, SourceFile, compute_digest};
pub use load_order::{Declarations, LoadGraph, LoadedNamespace};
pub use lookup::{FormQuery, FoundForm, find_form};
pub use outline::{Change, Entry, compare_entries, list_entries, list_methods};
pub use position::Position;
pub use project::{Project, ProjectFile, to_resource_stem};
pub use reachability::{Seed, TestIndex, list_top_level_libraries};
pub use reader::MAX_SOURCE_BYTES;
pub use rename::{Edit, Plan, PlannedFile, RenameKind, apply_edits, plan_rename};
pub use usages::{Usage, find_keyword_usages, find_var_usages};
