//! Starts a JVM with an endpoint, on the project in the working directory or on plain Clojure.

mod child;
mod command;
mod deps_edn;
mod java;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Command};

use anyhow::Result;
pub use child::ChildJvm;
use fusee::platform::state_directory;
use fusee::protocol::options::Options;
use serde_json::json;

use super::embedded;
use super::endpoint::list_given_options;

#[derive(clap::Args, Default)]
pub struct Launcher {
    /// Classpath to start on, in place of this directory's project; Clojure is added if it is missing
    #[arg(long, value_name = "CP")]
    pub classpath: Option<OsString>,
    /// Aliases of deps.edn, or profiles of project.clj, such as -A:dev:test
    #[arg(short = 'A', value_name = "ALIASES", conflicts_with = "classpath")]
    pub aliases: Vec<String>,
    /// An option for the JVM, such as -J-Xmx2g
    #[arg(short = 'J', value_name = "OPTION", allow_hyphen_values = true)]
    pub jvm_options: Vec<String>,
}

impl Launcher {
    /// Returns a command whose process becomes the JVM.
    pub fn build_command(&self, options: Options) -> Result<Command> {
        let mut command = command::build_clojure_main(self)?;
        command.arg(write_main_script(options)?);
        Ok(command)
    }
}

/// The options are part of the script's text, because a JVM decodes its arguments by the locale.
fn write_main_script(options: Options) -> Result<PathBuf> {
    let directory = state_directory::ensure_exists()?;
    let library = embedded::extract_library(&directory)?;
    let core = embedded::extract_core_source(&directory)?;
    // JSON's strings, numbers and arrays are also valid Clojure.
    let options = list_given_options(options)?;
    let options: String = options.iter().map(|(name, value)| format!(":{name} {value} ")).collect();
    let [library, core] = [library, core].map(|path| json!(path.to_string_lossy()));
    let script = format!("{} {library} {core} {{{options}}})\n", include_str!("serve.clj"));
    let path = directory.join(format!("serve-{}.clj", process::id()));
    state_directory::write_file(&path, script.as_bytes())?;
    Ok(path)
}
