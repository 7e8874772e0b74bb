//! `fusee attach`.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fusee::platform::jvm::Jvm;
use fusee::protocol::options::Options;

use crate::client::endpoint::Endpoint;

/// Open the endpoint in a running JVM, and print its URL
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fusee attach 4242
  export FUSEE_URL=$(fusee attach 4242 --port 0)")]
pub struct Attach {
    /// The JVM's process id, as `fusee ps` lists it
    pid: u32,
    #[command(flatten)]
    options: Options,
}

impl Attach {
    pub fn run(self) -> Result<()> {
        let Self { pid, options } = self;
        let jvm = Arc::new(Jvm::find_after_launch(pid)?);
        let context = || format!("cannot attach to JVM {pid}");
        let endpoint = match Endpoint::recover(&jvm).with_context(context)? {
            Some(endpoint) => {
                ensure!(
                    options.audit_log.is_none(),
                    "--audit-log was not applied, because the endpoint of JVM {pid} is open already \
                     and keeps its options. First run `fusee detach {pid}`"
                );
                if options != Options::default() {
                    eprintln!(
                        "fusee: the endpoint was open already and keeps its options; \
                         to change them, first run `fusee detach {pid}`"
                    );
                }
                endpoint
            }
            None => Endpoint::open(&jvm, options).with_context(context)?,
        };
        if !jvm.isolation.shares_network {
            eprintln!(
                "fusee: JVM {pid} is in another network namespace. From outside it, only fusee's \
                 own commands, run as root, can use this URL"
            );
        }
        Ok(writeln!(io::stdout(), "{}", endpoint.get_url())?)
    }
}
