//! Process inspection on macOS, which has no /proc and no namespaces.

use std::ffi::CStr;
use std::path::PathBuf;
use std::process::Command;
use std::ptr;

use anyhow::{Result, bail, ensure};

use super::jvm::Isolation;

// The size of `struct kinfo_proc` in <sys/sysctl.h>, and offsets in its `struct extern_proc`.
// The libc crate declares neither.
const KINFO_PROC_BYTES: usize = 648;
const P_PID_OFFSET: usize = 40;
const P_SIGIGNORE_OFFSET: usize = 232;
const P_SIGCATCH_OFFSET: usize = 236;

/// The directory in which HotSpot looks for the attach marker and creates the attach socket.
/// It is per user, and `TMPDIR` does not affect it.
pub fn get_attach_directory() -> Result<PathBuf> {
    let mut buffer = [0_u8; libc::PATH_MAX as usize];
    // SAFETY: confstr writes at most `buffer.len()` bytes.
    let length = unsafe {
        libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, buffer.as_mut_ptr().cast(), buffer.len())
    };
    ensure!(length > 0, "cannot find this user's temporary directory");
    Ok(CStr::from_bytes_until_nul(&buffer)?.to_str()?.into())
}

pub struct Process(u32);

impl Process {
    pub fn open(pid: u32) -> Result<Self> {
        Ok(Self(pid))
    }

    pub fn list_mapped_files(&self) -> Result<Vec<PathBuf>> {
        // lsof is part of macOS. `txt` selects mapped files, and `-Fn` prints each as `nPATH`.
        let arguments = ["-a", "-p", &self.0.to_string(), "-d", "txt", "-Fn"];
        let output = Command::new("/usr/sbin/lsof").args(arguments).output()?;
        let listing = String::from_utf8_lossy(&output.stdout);
        Ok(listing.lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect())
    }

    /// Whether the process catches SIGQUIT: the check that the JDK's own attach client makes.
    pub fn handles_attach_signal(&self) -> bool {
        let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, self.0.cast_signed()];
        let (mut words, mut size) = ([0_u32; KINFO_PROC_BYTES / 4], KINFO_PROC_BYTES);
        let buffer = words.as_mut_ptr().cast();
        // SAFETY: `name` has 4 elements, and sysctl writes at most `size` bytes to `buffer`.
        let status = unsafe {
            libc::sysctl(name.as_mut_ptr(), 4, buffer, &raw mut size, ptr::null_mut(), 0)
        };
        let has_expected_layout =
            status == 0 && size == KINFO_PROC_BYTES && words[P_PID_OFFSET / 4] == self.0;
        let caught_signals = words[P_SIGCATCH_OFFSET / 4] & !words[P_SIGIGNORE_OFFSET / 4];
        has_expected_layout && caught_signals & (1 << (libc::SIGQUIT - 1)) != 0
    }

    pub fn get_isolation(&self) -> Result<Isolation> {
        Ok(Isolation {
            inner_pid: self.0,
            inner_user_id: rustix::process::geteuid().as_raw(),
            root_directory: "/".into(),
            shares_files: true,
            shares_network: true,
        })
    }

    pub fn enter(&self) -> Result<()> {
        bail!("on macOS, run fusee as the user of JVM {}", self.0)
    }
}
