//! The JVMs that `fusee stdio` may use for a project directory.

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fusee::platform::jvm::Jvm;
use fusee::platform::state_directory;
use zip::ZipArchive;

use crate::client::endpoint::Endpoint;
use crate::client::sanitize_line;
use crate::client::target::is_directly_reachable;

/// Programs that run in a project's directory without being its application.
const TOOL_MAINS: [&str; 4] =
    ["leiningen.core.main", "clojure.tools.deps.", "clojure-lsp", "clojure_lsp"];

#[derive(Clone)]
pub struct Candidate {
    pub jvm: Arc<Jvm>,
    pub endpoint: Option<Endpoint>,
}

impl Candidate {
    /// Lists this user's JVMs that run in `directory`, and those elsewhere with an open endpoint.
    pub fn list(directory: &Path) -> Result<Vec<Self>> {
        let own_state_directory = state_directory::ensure_exists()?;
        let jvms = Jvm::list()?.jvms.into_iter().filter(is_directly_reachable).map(Arc::new);
        let candidates = jvms.map(|jvm| Self { endpoint: Endpoint::find(&jvm), jvm });
        let is_listed = |Self { jvm, endpoint }: &Self| match endpoint {
            Some(_) => {
                jvm.working_directory == directory || jvm.state_directory == own_state_directory
            }
            None => jvm.working_directory == directory && !is_tool(jvm),
        };
        Ok(candidates.filter(is_listed).collect())
    }

    /// Decides from the command line and its jars, without contacting the JVM.
    pub fn runs_clojure(&self) -> bool {
        let mut jars = self.jvm.command.list_classpath().map(|entry| self.jvm.resolve_path(entry));
        self.jvm.command.runs_clojure_main() || jars.any(|jar| contains_clojure(&jar))
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&describe_jvm(&self.jvm))?;
        formatter.write_str(if self.endpoint.is_some() { "" } else { ", not attached" })
    }
}

pub fn describe_jvm(jvm: &Jvm) -> String {
    let (main, directory) = (jvm.command.get_main(), jvm.working_directory.display());
    sanitize_line(&format!("JVM {} ({main:.200}) in {directory}", jvm.pid))
}

fn is_tool(jvm: &Jvm) -> bool {
    let main = jvm.command.get_main().rsplit('/').next().unwrap_or_default();
    TOOL_MAINS.iter().any(|tool| main.starts_with(tool))
}

/// An entry that is not a readable jar does not count.
fn contains_clojure(jar: &Path) -> bool {
    let archive = File::open(jar).ok().and_then(|file| ZipArchive::new(BufReader::new(file)).ok());
    archive.is_some_and(|archive| archive.index_for_name("clojure/lang/RT.class").is_some())
}
