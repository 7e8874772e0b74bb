//! The files that this binary embeds, and their extraction into a private directory.

use std::env::consts::DLL_SUFFIX;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fusee::platform::state_directory;
use rustix::fs::Access;

const LIBRARY: &[u8] = include_bytes!(env!("FUSEE_LIBRARY"));
const CLOJURE_JAR: &[u8] = include_bytes!(concat!(env!("FUSEE_ARCHIVES"), "/clojure.zip"));
const CORE_SOURCE: &[u8] = include_bytes!("../../jvm/core/fusee/core.clj");
/// Part of each file name, so that several releases can share one directory.
const BUILD_HASH: &str = env!("FUSEE_LIBRARY_HASH");

pub fn extract_library(directory: &Path) -> Result<PathBuf> {
    let path = extract_file(directory.join(format!("libfusee-{BUILD_HASH}{DLL_SUFFIX}")), LIBRARY)?;
    fs::set_permissions(&path, Permissions::from_mode(0o700))?;
    rustix::fs::access(&path, Access::EXEC_OK).with_context(|| {
        format!(
            "a JVM cannot load the library from {}, which is mounted noexec. \
             Set FUSEE_HOME to a private directory on another file system",
            directory.display()
        )
    })?;
    Ok(path)
}

/// Extracts one jar that holds Clojure and its two spec libraries.
pub fn extract_clojure_jar(directory: &Path) -> Result<PathBuf> {
    extract_file(directory.join(format!("clojure-{BUILD_HASH}.jar")), CLOJURE_JAR)
}

/// Extracts the source of the namespace `fusee.core`.
pub fn extract_core_source(directory: &Path) -> Result<PathBuf> {
    extract_file(directory.join(format!("core-{BUILD_HASH}.clj")), CORE_SOURCE)
}

fn extract_file(path: PathBuf, content: &[u8]) -> Result<PathBuf> {
    let is_extracted = fs::symlink_metadata(&path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() == content.len() as u64);
    if !is_extracted {
        state_directory::write_file(&path, content)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}
