//! Truncation and suggestions.

mod suggest;
mod truncate;

pub use suggest::suggest;
pub use truncate::{take_tail, truncate};
