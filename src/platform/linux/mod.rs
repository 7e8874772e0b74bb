//! Process inspection through /proc.

mod namespaces;

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use procfs::FromRead;
use procfs::process::{MMapPath, MemoryMaps};
use rustix::process::Signal;

/// The directory in which HotSpot looks for the attach marker and creates the attach socket.
pub fn get_attach_directory() -> Result<PathBuf> {
    Ok("/tmp".into())
}

/// Holds /proc/PID open, so it never refers to a later process with the same pid, and stays usable
/// after `enter`.
pub struct Process(procfs::process::Process);

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        let process = Self(procfs::process::Process::new(pid.try_into()?)?);
        let group_id = process.read_status()?.tgid;
        ensure!(group_id == process.0.pid, "{pid} is a thread of process {group_id}: give that id");
        Ok(process)
    }

    pub fn list_mapped_files(&self) -> Result<Vec<PathBuf>> {
        let paths = self.parse_file::<MemoryMaps>("maps")?.into_iter().map(|map| map.pathname);
        let files = paths.filter_map(|path| match path {
            MMapPath::Path(path) => Some(path),
            _ => None,
        });
        Ok(files.collect())
    }

    /// Whether the process catches SIGQUIT, and HotSpot is ready to act on it.
    pub fn handles_attach_signal(&self) -> bool {
        let quit_mask = 1 << (Signal::QUIT.as_raw() - 1);
        let threads = self.0.tasks().into_iter().flatten().flatten();
        let names: Vec<_> =
            threads.flat_map(|thread| thread.stat()).map(|stat| stat.comm).collect();
        // The kernel truncates names to 15 bytes. HotSpot drops the signal during start-up, and
        // starts its service thread afterwards.
        let required_threads = ["Signal Dispatch", "Service Thread"];
        required_threads.iter().all(|required| names.iter().any(|name| name == required))
            && self.read_status().is_ok_and(|status| status.sigcgt & quit_mask != 0)
    }

    fn read_status(&self) -> Result<procfs::process::Status> {
        self.parse_file("status")
    }

    fn parse_file<T: FromRead>(&self, name: &str) -> Result<T> {
        T::from_read(self.read_file(name)?.as_bytes())
            .with_context(|| format!("cannot parse /proc/{}/{name}", self.0.pid))
    }

    /// Process names and paths need not be UTF-8, which procfs's parsers require.
    fn read_file(&self, name: &str) -> Result<String> {
        let mut bytes = Vec::new();
        self.0.open_relative(name)?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
