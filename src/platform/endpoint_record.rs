//! The file `PID.endpoint` in the state directory, through which clients find an open endpoint.
//!
//! The JVM holds a lock on the file for as long as it listens. The kernel releases the lock when
//! the process exits, so a stale record never directs a token to the port's next owner.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::state_directory;
use crate::protocol::control::EndpointStatus;

const MAX_RECORD_BYTES: u64 = 64 * 1024;

pub(crate) fn get_path(directory: &Path, pid: u32) -> PathBuf {
    directory.join(format!("{pid}.endpoint"))
}

/// Returns the record of process `pid` in the state directory `directory`, if its endpoint is open.
pub fn read(directory: &Path, pid: u32) -> Option<EndpointStatus> {
    let path = get_path(directory, pid);
    let record = state_directory::is_private(directory).then(|| read_locked_file(&path))?;
    record.inspect_err(|error| tracing::debug!(?path, %error, "no valid endpoint record")).ok()
}

fn read_locked_file(path: &Path) -> io::Result<EndpointStatus> {
    // Without O_NONBLOCK, opening a FIFO would block.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    match file.try_lock_shared() {
        Ok(()) => Err(io::Error::other("no process holds its lock")),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            Ok(serde_json::from_reader(io::BufReader::new(file.take(MAX_RECORD_BYTES)))?)
        }
    }
}
