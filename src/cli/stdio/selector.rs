//! Decides which JVM receives a request.

use std::sync::Arc;

use anyhow::Result;

use crate::client::connection::Connection;
use crate::client::project::{Project, Selection, describe_jvm};
use crate::client::target::Target;

pub enum Selector {
    Target(TargetSelector),
    Project(Box<Project>),
}

/// Follows the endpoint that the command line names, across restarts of its JVM.
pub struct TargetSelector {
    target: Target,
    connection: Option<Arc<Connection>>,
    selected_pid: Option<u32>,
}

impl Selector {
    pub fn for_target(target: Target) -> Self {
        Self::Target(TargetSelector { target, connection: None, selected_pid: None })
    }

    pub async fn select(&mut self, requested_pid: Option<u32>) -> Result<Selection> {
        match self {
            Self::Target(target) => target.select(),
            Self::Project(project) => project.select(requested_pid).await,
        }
    }

    pub fn list_connections(&self) -> Vec<Arc<Connection>> {
        match self {
            Self::Target(target) => Vec::from_iter(target.connection.clone()),
            Self::Project(project) => project.list_connections(),
        }
    }
}

impl TargetSelector {
    pub fn connect(&mut self) -> Result<Arc<Connection>> {
        match &self.connection {
            Some(connection) if connection.is_usable() => Ok(connection.clone()),
            _ => Ok(self.connection.insert(self.target.connect()?.into()).clone()),
        }
    }

    fn select(&mut self) -> Result<Selection> {
        let connection = self.connect()?;
        let mut notes = Vec::new();
        if let Some(endpoint) = connection.get_endpoint()
            && self
                .selected_pid
                .replace(endpoint.jvm.pid)
                .is_some_and(|pid| pid != endpoint.jvm.pid)
        {
            notes.push(format!("using {}", describe_jvm(&endpoint.jvm)));
        }
        Ok(Selection { connection, is_restarted: !notes.is_empty(), notes })
    }
}
