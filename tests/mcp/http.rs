//! One HTTP request on a connection of its own, read no further than a test asks.

use std::net::SocketAddr;
use std::path::PathBuf;

use bytes::BufMut;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::support::{find_token, get_timeout};

#[derive(Clone)]
pub struct Request {
    address: SocketAddr,
    method: &'static str,
    target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub fn new(method: &'static str, url: &str) -> Self {
        let token = find_token(url).unwrap_or_default();
        let url: http::Uri = url.parse().unwrap();
        let authority = url.authority().unwrap().as_str();
        let target = url.path_and_query().unwrap().to_string();
        let address = authority.parse().unwrap();
        Self { address, method, target, headers: Vec::new(), body: Vec::new() }
            .header("host", authority)
            .header("authorization", format!("Bearer {token}"))
            .header("connection", "close")
            .header("accept", "application/json, text/event-stream")
    }

    pub fn target(mut self, target: &str) -> Self {
        self.target = target.to_owned();
        self
    }

    pub fn remove_header(mut self, name: &str) -> Self {
        self.headers.retain(|(found, _)| found != name);
        self
    }

    /// Replaces any header of that name.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        self.remove_header(name).append_header(name, value)
    }

    pub fn append_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len();
        self.header("content-type", "application/json").header("content-length", length)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        [head.as_bytes(), b"\r\n", &self.body].concat()
    }

    pub async fn send(&self) -> Connection {
        self.send_part(usize::MAX).await
    }

    /// Sends no more than the first `length` bytes.
    pub async fn send_part(&self, length: usize) -> Connection {
        let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let socket = socket.unwrap();
        // A small buffer leaves what the test has not read in the server.
        socket.set_recv_buffer_size(16 * 1024).unwrap();
        let mut connection =
            Connection { stream: socket.connect(self.address).await.unwrap(), read: Vec::new() };
        let bytes = self.to_bytes();
        connection.write(&bytes[..length.min(bytes.len())]).await;
        connection
    }

    pub async fn read_response(&self) -> Response {
        self.send().await.read_response().await
    }
}

/// An open connection. Dropping it closes it.
pub struct Connection {
    stream: TcpStream,
    read: Vec<u8>,
}

impl Connection {
    pub async fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).await.unwrap();
    }

    pub async fn wait_for_head(&mut self) {
        self.read_until("HTTP/1.1").await;
    }

    /// Reads until `text` has arrived, and at most 4 KiB more.
    pub async fn read_until(&mut self, text: &str) {
        let arrived = async {
            while !String::from_utf8_lossy(&self.read).contains(text) {
                let length = self.stream.read_buf(&mut (&mut self.read).limit(4096)).await.unwrap();
                assert!(length > 0, "no {text:?} in {:.2000}", String::from_utf8_lossy(&self.read));
            }
        };
        timeout(get_timeout(), arrived).await.unwrap_or_else(|_| panic!("{text:?} never arrived"));
    }

    /// Reads until the server closes the connection.
    pub async fn read_response(mut self) -> Response {
        let _ = timeout(get_timeout(), self.stream.read_to_end(&mut self.read))
            .await
            .expect("the server did not close the connection");
        Response(String::from_utf8_lossy(&self.read).into_owned())
    }

    /// Shuts down the sending side, and returns everything that the server wrote.
    pub async fn half_close(mut self) -> Response {
        let _ = self.stream.shutdown().await;
        self.read_response().await
    }

    pub fn reset(self) {
        self.stream.set_zero_linger().unwrap();
    }

    /// Returns the server's end of the connection, which it must have accepted, as `/proc` names it.
    pub fn find_server_socket(&self) -> PathBuf {
        let (local, peer) = (self.stream.local_addr().unwrap(), self.stream.peer_addr().unwrap());
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let has_port = |address: &str, port: u16| address.ends_with(&format!(":{port:04X}"));
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let row = rows.find(|row| {
            has_port(row[1], peer.port()) && has_port(row[2], local.port()) && row[9] != "0"
        });
        format!("socket:[{}]", row.unwrap()[9]).into()
    }
}

#[derive(Debug)]
pub struct Response(pub String);

impl Response {
    pub fn get_status(&self) -> u16 {
        let status = self.0.get(9..12).and_then(|digits| digits.parse().ok());
        status.unwrap_or_else(|| panic!("no status in {:.500}", self.0))
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        let mut head = self.0.lines().take_while(|line| !line.is_empty());
        head.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Returns the complete JSON messages. The server never splits one between chunks.
    pub fn list_messages(&self) -> Vec<Value> {
        let lines = self.0.lines().map(|line| line.trim_start_matches("data: "));
        lines.filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
    }

    /// Returns the message that is not a notification.
    pub fn find_reply(&self) -> Option<Value> {
        self.list_messages().into_iter().find(|message| message.get("method").is_none())
    }

    pub fn get_result(&self) -> Value {
        let result = self.find_reply().and_then(|reply| reply.get("result").cloned());
        result.unwrap_or_else(|| panic!("no result in {:.2000}", self.0))
    }

    pub fn get_metadata(&self) -> Value {
        self.get_result()["_meta"]["fusee/result"].clone()
    }

    pub fn get_text(&self) -> String {
        self.get_result()["content"][0]["text"].as_str().unwrap().to_owned()
    }

    pub fn list_progress(&self) -> Vec<Value> {
        let notifications = self.list_messages().into_iter();
        let notifications =
            notifications.filter(|message| message["method"] == "notifications/progress");
        notifications.map(|notification| notification["params"].clone()).collect()
    }
}
