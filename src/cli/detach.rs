//! `fusee detach`.

use std::sync::Arc;

use anyhow::{Context, Result};
use fusee::platform::jvm::Jvm;

use crate::client::endpoint::Endpoint;
use crate::client::sanitize_line;

/// Close a JVM's endpoint, and print what remains in it; results and ids are kept
#[derive(clap::Args)]
pub struct Detach {
    /// The JVM's process id, as `fusee ps` lists it
    pid: u32,
    /// Also restore the definitions that evals changed
    #[arg(long)]
    revert: bool,
}

impl Detach {
    pub fn run(self) -> Result<()> {
        let jvm = Arc::new(Jvm::find(self.pid)?);
        let context = || format!("cannot detach from JVM {}", jvm.pid);
        if Endpoint::recover(&jvm).with_context(context)?.is_none() {
            eprintln!("fusee: JVM {} has no endpoint", jvm.pid);
        }
        // Redefinitions outlast an endpoint, so an earlier detach may have left some.
        if jvm.has_fusee_library() {
            let remaining_changes = Endpoint::close(&jvm, self.revert).with_context(context)?;
            if self.revert {
                let exception =
                    if remaining_changes.is_empty() { "" } else { ", except as listed" };
                eprintln!("fusee: the definitions that evals changed are restored{exception}");
            }
            for change in remaining_changes {
                eprintln!("fusee: remains in the JVM: {}", sanitize_line(&change));
            }
        }
        Ok(())
    }
}
