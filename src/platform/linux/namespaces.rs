//! Comparing and entering the namespaces and credentials of another process.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use rustix::process::{self, DumpableBehavior, Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::Process;
use crate::platform::jvm::Isolation;

impl Process {
    pub fn get_isolation(&self) -> Result<Isolation> {
        let status = self.read_status()?;
        let inner_pid = status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid);
        let inner_user_id = match self.is_shared("ns/user")? {
            true => status.euid,
            false => map_user_id(&self.read_file("uid_map")?, status.euid).unwrap_or(status.euid),
        };
        Ok(Isolation {
            inner_pid: inner_pid.try_into()?,
            inner_user_id,
            root_directory: format!("/proc/{}/root", self.0.pid).into(),
            shares_files: self.is_shared("ns/mnt")? && self.is_shared("root")?,
            shares_network: self.is_shared("ns/net")?,
        })
    }

    /// Irreversibly gives this process the target's file system, network, user and groups, with no
    /// capabilities. The caller must be root and have one thread: these calls affect one thread.
    ///
    /// It stays outside the target's PID namespace, where the container cannot see or signal it.
    pub fn enter(&self) -> Result<()> {
        let (status, isolation) = (self.read_status()?, self.get_isolation()?);
        let enter_namespace = |name: &str| {
            thread::move_into_link_name_space(self.0.open_relative(name)?.as_fd(), None)
                .with_context(|| format!("cannot enter /proc/{}/{name}", self.0.pid))
        };
        if !isolation.shares_network {
            enter_namespace("ns/net")?;
        }
        if !isolation.shares_files {
            let root_directory = self.0.open_relative("root")?;
            enter_namespace("ns/mnt")?;
            process::fchdir(root_directory)?;
            process::chroot(".")?;
        }
        process::chdir("/")?;
        let (user, group) = (Uid::from_raw(status.euid), Gid::from_raw(status.egid));
        thread::set_thread_groups(&Vec::from_iter(status.groups.into_iter().map(Gid::from_raw)))?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
        // A container's root has uid 0 too, and would otherwise keep the host's capabilities.
        let none = CapabilitySet::empty();
        let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, capabilities)?;
        thread::set_no_new_privs(true)?;
        Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
    }

    /// Whether the link `name` in /proc has the same target for both processes.
    fn is_shared(&self, name: &str) -> Result<bool> {
        let target_metadata = self.0.open_relative(name)?.metadata()?;
        let own_metadata = fs::metadata(format!("/proc/self/{name}"))?;
        Ok((target_metadata.dev(), target_metadata.ino())
            == (own_metadata.dev(), own_metadata.ino()))
    }
}

/// Translates `outer_id` through `uid_map`, whose lines are `inner-start outer-start count`.
fn map_user_id(uid_map: &str, outer_id: u32) -> Option<u32> {
    uid_map.lines().find_map(|line| {
        let fields: Vec<u32> = line.split_whitespace().flat_map(str::parse).collect();
        let [inner_start, outer_start, count] = fields[..] else { return None };
        let offset = outer_id.checked_sub(outer_start).filter(|offset| *offset < count)?;
        inner_start.checked_add(offset)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn user_ids_are_translated_into_a_user_namespace() {
        let uid_map = "         0       1000          1\n         1     100000      65536\n";
        let inner_ids = [1000, 1001, 100_999, 165_536].map(|id| super::map_user_id(uid_map, id));
        assert_eq!(inner_ids, [Some(0), None, Some(1000), None]);
    }
}
