//! The bearer token: generated for each start, or kept in the file that `token-file` names.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rand::distr::{Alphanumeric, SampleString};
use tempfile::NamedTempFile;

use crate::platform::state_directory;

/// 43 alphanumeric characters hold 256 bits.
const TOKEN_LENGTH: usize = 43;

pub fn generate_token() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), TOKEN_LENGTH)
}

/// Returns the token in the file at `path`. A missing file is first created, with mode 0600.
pub fn load_token_file(path: &Path) -> io::Result<String> {
    if !path.exists() {
        create_token_file(&std::path::absolute(path)?).map_err(|error| {
            io::Error::other(format!("cannot create the token file {}: {error}", path.display()))
        })?;
    }
    state_directory::read_token(path)
}

fn create_token_file(path: &Path) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", generate_token())?;
    match file.persist_noclobber(path) {
        // Another JVM with the same `token-file` may have created it first; both use that token.
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
