//! A host whose evals can be paused, and a client that observes them without delivering anything.

use std::fs;
use std::path::PathBuf;

use crate::http::{Connection, Request};
use crate::mcp_client::{McpClient, STATELESS};
use crate::support::{Client, Host, Launch, wait_until};

/// Small, so that a few evals show whether a result is protected from eviction.
pub const CAPACITY: usize = 2;

pub struct Fixture {
    pub host: Host,
    pub observer: Client,
}

/// Returns code that waits for `Fixture::resume_eval`, and then evaluates to `:label`.
pub fn build_pause_code(label: &str) -> String {
    format!("(user/pause :{label})")
}

impl Fixture {
    pub async fn start() -> Self {
        let launch = Launch::new().option("capacity", CAPACITY).before(include_str!("fixture.clj"));
        let host = launch.start().await;
        let observer = host.connect_client().await;
        observer.eval_value("(user/list-evals)").await;
        Self { host, observer }
    }

    pub async fn connect_client(&self, revision: &'static str) -> McpClient {
        McpClient::connect(&self.host.url, revision).await
    }

    pub async fn connect_stateless(&self) -> McpClient {
        self.connect_client(STATELESS).await
    }

    /// Waits until an eval has paused at `label`, and returns its id.
    pub async fn wait_until_paused(&self, label: &str) -> u64 {
        self.observer
            .eval_value(&format!("(user/wait-until-paused :{label})"))
            .await
            .parse()
            .unwrap()
    }

    pub async fn resume_eval(&self, label: &str) {
        self.observer.eval_value(&format!("(user/resume :{label})")).await;
    }

    /// Resumes the eval that is paused at `label`, and returns its final status.
    pub async fn finish_eval(&self, label: &str) -> String {
        let id = self.wait_until_paused(label).await;
        self.resume_eval(label).await;
        self.observer.wait_for_status(id).await
    }

    /// Returns the status of eval `id`, or `evicted`.
    pub async fn get_status(&self, id: u64) -> String {
        self.observer.eval_value(&format!("(user/get-status {id})")).await.replace('"', "")
    }

    /// Returns an authenticated connection, on which a request is served without delay.
    pub async fn open_authenticated_connection(&self) -> Connection {
        let probe =
            Request::new("GET", &self.host.url).target("/probe").remove_header("connection");
        let mut connection = probe.send().await;
        connection.read_until("}").await;
        connection
    }

    /// Returns the targets of the host's file descriptors.
    pub fn list_descriptors(&self) -> Vec<PathBuf> {
        let open = fs::read_dir(format!("/proc/{}/fd", self.host.process.id())).unwrap();
        open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect()
    }

    /// Waits until the host has closed this socket.
    pub async fn wait_until_closed(&self, socket: &PathBuf) {
        let closed = async || (!self.list_descriptors().contains(socket)).then_some(());
        wait_until("the host closes the connection", closed).await;
    }

    /// Checks that `owner` is notified of eval `id` once, and that it outlasts newer results.
    pub async fn assert_undelivered(&self, owner: &McpClient, id: u64, status: &str) {
        assert_eq!(owner.run_small_evals(CAPACITY + 2).await, [(id, status.to_owned())]);
        assert_eq!(self.get_status(id).await, status);
    }

    /// Checks that `owner` is not notified of eval `id`, and that newer results evict it.
    pub async fn assert_delivered(&self, owner: &McpClient, id: u64) {
        assert_eq!(owner.run_small_evals(CAPACITY + 2).await, []);
        assert_eq!(self.get_status(id).await, "evicted");
    }
}
