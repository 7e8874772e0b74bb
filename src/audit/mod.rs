//! The audit log: one JSON line for each event, appended to a file.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use crate::registry::{AuditRecord, AuditSink};

const FORMAT_VERSION: u32 = 1;
const FILE_MODE: u32 = 0o600;

#[derive(Serialize)]
struct Line<'record> {
    version: u32,
    at: String,
    #[serde(flatten)]
    record: &'record AuditRecord<'record>,
}

/// Opens the file for each record, so the log can be rotated or deleted while the JVM runs. Nothing
/// is buffered, so a record that has been appended survives `kill -9`.
#[derive(Debug)]
pub struct AuditLog {
    path: PathBuf,
}

impl AuditLog {
    /// Creates the file at `path` if it is missing, and sets its mode to 0600.
    pub fn create(path: &Path) -> io::Result<Self> {
        let log = Self { path: std::path::absolute(path)? };
        let restrict_access = |file: File| match file.metadata()?.is_file() {
            true => file.set_permissions(Permissions::from_mode(FILE_MODE)),
            false => Ok(()),
        };
        log.open_file().and_then(restrict_access).map_err(|error| log.add_context(&error))?;
        Ok(log)
    }

    fn open_file(&self) -> io::Result<File> {
        // Without O_NONBLOCK, a full pipe would block every call.
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).mode(FILE_MODE).custom_flags(libc::O_NONBLOCK);
        options.open(&self.path)
    }

    fn write_record(&self, record: &AuditRecord) -> io::Result<()> {
        let mut file = self.open_file()?;
        let mut bytes = Vec::from_iter(ends_with_partial_line(&file)?.then_some(b'\n'));
        let at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        serde_json::to_writer(&mut bytes, &Line { version: FORMAT_VERSION, at, record })?;
        bytes.push(b'\n');
        // One system call, so that the lines of JVMs that share the file do not interleave.
        let written_bytes = file.write(&bytes)?;
        if written_bytes < bytes.len() {
            remove_partial_line(&mut file, written_bytes as u64)?;
            return Err(io::Error::new(
                io::ErrorKind::StorageFull,
                "there is no space for the record",
            ));
        }
        Ok(())
    }

    fn add_context(&self, error: &io::Error) -> io::Error {
        let path = self.path.display();
        io::Error::new(error.kind(), format!("cannot write the audit log {path}: {error}"))
    }
}

impl AuditSink for AuditLog {
    fn append_record(&self, record: &AuditRecord) -> io::Result<()> {
        self.write_record(record).map_err(|error| self.add_context(&error))
    }
}

/// A process that is killed during a large write leaves a partial line, whose eval never ran.
fn ends_with_partial_line(file: &File) -> io::Result<bool> {
    let mut last_byte = *b"\n";
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_at(&mut last_byte, offset)?;
    }
    Ok(last_byte != *b"\n")
}

/// Removes the last `byte_count` bytes written to `file`, unless another process has appended since.
fn remove_partial_line(file: &mut File, byte_count: u64) -> io::Result<()> {
    let end_offset = file.stream_position()?;
    if file.metadata()?.len() == end_offset {
        file.set_len(end_offset.saturating_sub(byte_count))?;
    }
    Ok(())
}
