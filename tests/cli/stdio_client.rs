//! An MCP client for a `Process` that serves on stdio. It writes raw lines, so it can send bad ones.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::fmt::Display;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::wait_until;
use crate::workspace::{Process, RunCommand};

pub const GET_PID: &str = "(.pid (java.lang.ProcessHandle/current))";

pub fn build_initialize() -> Value {
    let client = json!({"name": "test", "version": "0"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

pub fn build_eval(id: u64, code: &str, mut meta: Value) -> Value {
    meta["progressToken"] = id.into();
    let params =
        json!({"name": "eval", "arguments": {"code": code, "await": 90000}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

pub fn send_line(server: &mut Process, line: impl Display) {
    writeln!(server.child.stdin.as_mut().unwrap(), "{line}").unwrap();
}

/// Returns every complete line of stdout, each of which must be JSON-RPC.
pub fn read_messages(server: &Process) -> Vec<Value> {
    let stdout = server.read_stdout();
    let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let messages = lines.map(|line| serde_json::from_str::<Value>(line).expect(line));
    messages.inspect(|message| assert_eq!(message["jsonrpc"], "2.0")).collect()
}

pub async fn wait_for_response(server: &Process, id: u64) -> Value {
    let find = async || read_messages(server).into_iter().find(|message| message["id"] == id);
    wait_until("the response arrives", find).await
}

pub async fn wait_for_value(server: &Process, id: u64) -> String {
    let response = wait_for_response(server, id).await;
    let value = response["result"]["_meta"]["fusee/result"]["value"].as_str();
    value.unwrap_or_else(|| panic!("no value in {response}")).to_owned()
}

/// Sends one request at a time.
pub struct StdioClient {
    pub server: Process,
    last_id: u64,
}

impl StdioClient {
    pub async fn start(command: &mut Command) -> Self {
        let mut server = command.start();
        send_line(&mut server, build_initialize());
        assert_eq!(wait_for_response(&server, 0).await["result"]["serverInfo"]["name"], "fusee");
        Self { server, last_id: 0 }
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        send_line(&mut self.server, request);
        wait_for_response(&self.server, self.last_id).await
    }

    /// Returns the text of the result.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> String {
        let response =
            self.request("tools/call", json!({"name": tool, "arguments": arguments})).await;
        let text = response["result"]["content"][0]["text"].as_str();
        let text = text.unwrap_or_else(|| panic!("no text in {response}"));
        assert!(!text.starts_with("Nothing was run") || response["result"]["isError"] == true);
        text.to_owned()
    }

    /// Evaluates `GET_PID` with the `jvm` argument `jvm`. Returns the first line, and the whole text.
    pub async fn get_pid(&mut self, jvm: Value) -> (String, String) {
        let mut arguments = json!({"code": GET_PID, "await": 90000});
        if !jvm.is_null() {
            arguments["jvm"] = jvm;
        }
        let text = self.call("eval", arguments).await;
        (text.lines().next().unwrap().to_owned(), text)
    }
}
