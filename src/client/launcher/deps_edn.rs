//! Reads a deps.edn on a machine that has no Clojure CLI.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::java::build_java_command;

/// What `read_deps.clj` prints.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Content {
    Paths(String),
    NeedsCli,
    SyntaxError(String),
}

/// Returns the `:paths` of ./deps.edn as a classpath, provided that there is nothing to resolve.
pub fn read_paths(java: &Path, has_aliases: bool) -> Result<OsString> {
    let mut command = build_java_command(java, None, &[])?;
    let output =
        command.args(["--report", "stderr", "-e", include_str!("read_deps.clj")]).output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let content = serde_json::from_slice(&output.stdout);
    match content.with_context(|| format!("cannot read deps.edn: {:.1000}", stderr.trim()))? {
        Content::SyntaxError(cause) => bail!("deps.edn has a syntax error: {cause}"),
        Content::Paths(classpath) if !has_aliases => Ok(classpath.into()),
        Content::Paths(_) | Content::NeedsCli => bail!(
            "this directory has a deps.edn, but the Clojure CLI is not on PATH (Debian's `clojure` \
             is another program). See https://clojure.org/guides/install_clojure, or pass --classpath"
        ),
    }
}
