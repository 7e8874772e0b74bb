//! The per-user directory that holds extracted libraries, generated tokens and endpoint records.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Pid, geteuid, test_kill_process};
use tempfile::NamedTempFile;

pub const ENVIRONMENT_VARIABLE: &str = "FUSEE_HOME";
const MAX_TOKEN_FILE_BYTES: usize = 16 * 1024;

/// Returns this process's state directory, and creates it if it is missing.
pub fn ensure_exists() -> io::Result<PathBuf> {
    let path = match std::env::var_os(ENVIRONMENT_VARIABLE) {
        Some(path) => std::path::absolute(path)?,
        None => get_default_path(geteuid().as_raw()),
    };
    create(&path).map_err(|cause| {
        let path = path.display();
        io::Error::other(format!("cannot use {path}: {cause}. Set FUSEE_HOME to another directory"))
    })?;
    Ok(path)
}

pub(super) fn create(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    if !is_private(directory) {
        return Err(io::Error::other("it must be a directory that only its user can write to"));
    }
    Ok(())
}

/// Independent of `HOME` and `TMPDIR`, so that a shell finds the endpoint of a JVM that a service
/// manager started.
pub(super) fn get_default_path(user_id: u32) -> PathBuf {
    format!("/tmp/fusee-{user_id}").into()
}

/// Whether `directory` is a directory, not a symbolic link, that only this user can write to.
pub(super) fn is_private(directory: &Path) -> bool {
    fs::symlink_metadata(directory).is_ok_and(|metadata| {
        metadata.is_dir() && metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0
    })
}

/// Removes the files that are named after processes that have exited.
pub(crate) fn remove_stale_files() {
    for entry in ensure_exists().and_then(fs::read_dir).into_iter().flatten().flatten() {
        let owner = entry.file_name().to_str().and_then(parse_owner_pid);
        if owner.map(test_kill_process) == Some(Err(Errno::SRCH)) {
            // A token file with no record may be the user's own, so it stays.
            for path in [entry.path().with_extension("token"), entry.path()] {
                if let Err(error) = fs::remove_file(&path) {
                    tracing::debug!(?path, %error, "stale file was not removed");
                }
            }
        }
    }
}

fn parse_owner_pid(file_name: &str) -> Option<Pid> {
    let script_pid = || file_name.strip_prefix("serve-")?.strip_suffix(".clj");
    let pid = file_name.strip_suffix(".endpoint").or_else(script_pid)?;
    Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)
}

/// Writes a file with mode 0600 and renames it to `path`. No reader sees partial content, and a
/// JVM that has mapped the previous file does not crash.
pub fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    write_temporary_file(path, content)?.persist(path)?;
    Ok(())
}

/// Like `write_file`, and holds an exclusive lock on the file until the result is dropped.
pub(crate) fn write_locked_file(path: &Path, content: &[u8]) -> io::Result<File> {
    let file = write_temporary_file(path, content)?;
    file.as_file().lock()?;
    Ok(file.persist(path)?)
}

fn write_temporary_file(destination: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(destination.parent().unwrap_or(destination))?;
    file.write_all(content)?;
    Ok(file)
}

pub(crate) fn get_generated_token_path(pid: u32) -> io::Result<PathBuf> {
    Ok(ensure_exists()?.join(format!("{pid}.token")))
}

/// Returns the token in the file at `path`, without a byte order mark or surrounding whitespace.
pub fn read_token(path: &Path) -> io::Result<String> {
    let build_error = |cause: &dyn Display| {
        io::Error::other(format!("cannot use the token file {}: {cause}", path.display()))
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TOKEN_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| build_error(&error))?;
    let (content, ..) = encoding_rs::UTF_8.decode(&bytes);
    let token = content.trim();
    let is_valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    if !is_valid || bytes.len() > MAX_TOKEN_FILE_BYTES {
        return Err(build_error(&"it must hold just the token, in ASCII with no spaces"));
    }
    Ok(token.to_owned())
}
