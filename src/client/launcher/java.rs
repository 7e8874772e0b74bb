//! Finds `java`, and builds commands that run it directly.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use fusee::platform::state_directory;

use crate::client::embedded;

pub fn get_java_home() -> Option<PathBuf> {
    env::var_os("JAVA_HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
}

pub fn find_java() -> Result<PathBuf> {
    let java = match get_java_home() {
        Some(home) => which::which(home.join("bin/java"))
            .ok()
            .with_context(|| format!("no JDK in JAVA_HOME: {} has no bin/java", home.display()))?,
        None => which::which("java").ok().context(
            "no JDK: `java` is not on PATH and JAVA_HOME is not set. Install JDK 17 or later",
        )?,
    };
    if let Some(version @ ..17) = read_feature_version(&java) {
        bail!("{} is older than JDK 17 ({version}). Set JAVA_HOME to a newer one", java.display());
    }
    Ok(java)
}

/// Returns `None` if the JDK has no readable `release` file.
fn read_feature_version(java: &Path) -> Option<u32> {
    let release_file = java.canonicalize().ok()?.parent()?.with_file_name("release");
    let release = fs::read_to_string(release_file).ok()?;
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.trim_start_matches("1.").split(['.', '"', '-']).next()?.parse().ok()
}

/// Returns a command that runs `clojure.main` on `classpath`, with Clojure added if it has none.
pub fn build_java_command(
    java: &Path,
    classpath: Option<OsString>,
    jvm_options: &[&str],
) -> Result<Command> {
    let classpath = match classpath {
        Some(classpath) => add_missing_clojure(java, classpath)?,
        None => extract_clojure()?,
    };
    let mut command = Command::new(java);
    command.args(jvm_options).arg("-cp").arg(classpath).arg("clojure.main");
    Ok(command)
}

fn extract_clojure() -> Result<OsString> {
    Ok(embedded::extract_clojure_jar(&state_directory::ensure_exists()?)?.into())
}

fn add_missing_clojure(java: &Path, mut classpath: OsString) -> Result<OsString> {
    for entry in env::split_paths(&classpath) {
        if !entry.as_os_str().is_empty() && !entry.ends_with("*") && !entry.exists() {
            eprintln!("fusee: {} is on the classpath but does not exist", entry.display());
        }
    }
    let mut probe = Command::new(java);
    probe.args(["--dry-run", "-cp"]).arg(&classpath).arg("clojure.main");
    if !probe.output()?.status.success() {
        classpath.push(":");
        classpath.push(extract_clojure()?);
    }
    Ok(classpath)
}
