//! Diagnostic logging to the JVM's stderr. It is silent unless `FUSEE_LOG` names a level.

use std::{env, io};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn initialize() {
    let Some(level) = env::var("FUSEE_LOG").ok().filter(|level| !level.is_empty()) else { return };
    // Only this crate's events: a dependency may log request headers, and so the token.
    let filter = Targets::new().with_target("fusee", level.parse().unwrap_or(Level::DEBUG));
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    // This fails only for the second entry into one copy of the library, which is logging already.
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}
