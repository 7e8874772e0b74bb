//! Everything that depends on the operating system.
//!
//! `linux` and `macos` export the same items, which the other files use as `os`: `Process` and
//! `get_attach_directory`. A new platform is one more such module.

#[cfg(feature = "cli")]
pub mod attach;
pub mod endpoint_record;
#[cfg(feature = "cli")]
pub mod java_command;
#[cfg(feature = "cli")]
pub mod jvm;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod linux;
pub mod listener;
#[cfg(all(feature = "cli", target_os = "macos"))]
#[allow(unsafe_code, reason = "calls sysctl and confstr")]
mod macos;
#[cfg(feature = "cli")]
pub mod process;
pub mod state_directory;

#[cfg(all(feature = "cli", target_os = "linux"))]
use linux as os;
#[cfg(all(feature = "cli", target_os = "macos"))]
use macos as os;

pub(crate) fn get_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
