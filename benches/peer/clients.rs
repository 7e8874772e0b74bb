//! A client for each protocol, equally bare: one blocking socket, one write a call, a full parse.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Map, Value, json};

use crate::support::{Revision, find_token};

/// What both peers can be asked.
pub trait Evaluator: Send {
    /// The printed value, or `None` on failure.
    fn eval(&mut self, code: &str) -> Option<String>;

    /// Housekeeping between batches, which is not timed.
    fn reset(&mut self) {}

    fn eval_value(&mut self, code: &str) -> String {
        self.eval(code).unwrap_or_else(|| panic!("{code:.200} failed"))
    }

    fn eval_number(&mut self, code: &str) -> f64 {
        self.eval_value(code).parse().unwrap()
    }
}

fn connect(port: u16) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_nodelay(true).unwrap();
    BufReader::with_capacity(1 << 16, stream)
}

pub struct Mcp {
    stream: BufReader<TcpStream>,
    revision: Revision,
    token: String,
    pub session: String,
    calls: u64,
    used: Instant,
}

impl Mcp {
    pub fn new(port: u16, revision: Revision) -> Self {
        Self {
            stream: connect(port),
            revision,
            token: find_token(&format!("http://127.0.0.1:{port}/mcp")).unwrap(),
            session: "new".into(),
            calls: 0,
            used: Instant::now(),
        }
    }

    /// What a client does when it connects, before the model's first call.
    pub fn list_tools(&mut self) {
        self.send_request("tools/list", json!({}));
        self.read_body();
    }

    pub fn send(&mut self, tool: &str, mut arguments: Value) {
        arguments["session"] = self.session.as_str().into();
        self.send_request("tools/call", json!({"name": tool, "arguments": arguments}));
    }

    fn send_request(&mut self, method: &str, parameters: Value) {
        // The server closes a connection that has been idle for 30 s.
        if std::mem::replace(&mut self.used, Instant::now()).elapsed().as_secs() > 20 {
            self.stream = connect(self.stream.get_ref().peer_addr().unwrap().port());
        }
        self.calls += 1;
        let tool = parameters["name"].as_str().unwrap_or_default().to_owned();
        let mut message =
            json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": parameters});
        let headers = match self.revision {
            Revision::Handshake => {
                let port = self.stream.get_ref().local_addr().unwrap().port();
                format!("mcp-protocol-version: 2025-11-25\r\nmcp-session-id: bench-{port}")
            }
            Revision::Stateless => {
                message["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                                                    "io.modelcontextprotocol/clientCapabilities": {}});
                format!(
                    "mcp-protocol-version: 2026-07-28\r\nmcp-method: {method}\r\nmcp-name: {tool}"
                )
            }
        };
        let body = message.to_string();
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\nauthorization: Bearer {}\r\n\
             {headers}\r\ncontent-length: {}\r\n\r\n{body}",
            self.token,
            body.len()
        );
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
    }

    /// The result's `_meta["fusee/result"]`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.send(tool, arguments);
        let body = self.read_body();
        let start = body.iter().position(|byte| *byte == b'{').expect("a JSON message");
        let mut response: Value = serde_json::from_slice(&body[start..]).unwrap();
        let metadata = response["result"]["_meta"]["fusee/result"].take();
        self.session =
            metadata["session"].as_str().unwrap_or_else(|| panic!("{response}")).to_owned();
        metadata
    }

    pub fn start(&mut self, code: &str) -> u64 {
        self.call("eval", json!({"code": code, "background": true}))["id"].as_u64().unwrap()
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stream.read_line(&mut line).unwrap() > 0, "the server hung up");
        line.truncate(line.trim_end().len());
        line
    }

    fn read_body(&mut self) -> Vec<u8> {
        let mut length = None;
        while let line = self.read_line()
            && !line.is_empty()
        {
            length = length
                .or(line.strip_prefix("content-length: ").map(|digits| digits.parse().unwrap()));
        }
        let mut body = Vec::new();
        loop {
            let size =
                length.unwrap_or_else(|| u64::from_str_radix(&self.read_line(), 16).unwrap());
            (&mut self.stream).take(size).read_to_end(&mut body).unwrap();
            if length.is_some() || (self.read_line().is_empty() && size == 0) {
                return body;
            }
        }
    }
}

impl Evaluator for Mcp {
    fn eval(&mut self, code: &str) -> Option<String> {
        self.call("eval", json!({"code": code, "await": 600_000}))["value"]
            .as_str()
            .map(str::to_owned)
    }

    /// Warms its thread, as nREPL's `reset` does.
    fn reset(&mut self) {
        self.eval("nil");
    }
}

pub struct Nrepl {
    stream: BufReader<TcpStream>,
    session: String,
    calls: u64,
}

impl Nrepl {
    pub fn new(port: u16) -> Self {
        let mut client = Self { stream: connect(port), session: String::new(), calls: 0 };
        client.reset();
        client
    }

    /// Gives the id of the request.
    pub fn send(&mut self, fields: &[(&str, &str)]) -> String {
        self.calls += 1;
        let id = self.calls.to_string();
        let session = (!self.session.is_empty()).then_some(("session", self.session.as_str()));
        let mut message = "d".to_owned();
        for (key, value) in fields.iter().copied().chain([("id", id.as_str())]).chain(session) {
            message += &format!("{}:{key}{}:{value}", key.len(), value.len());
        }
        self.stream.get_mut().write_all((message + "e").as_bytes()).unwrap();
        id
    }

    /// The replies to one request, merged.
    pub fn request(&mut self, fields: &[(&str, &str)]) -> Map<String, Value> {
        let id = self.send(fields);
        let mut merged = Map::new();
        loop {
            let Some(Value::Object(reply)) = self.read() else { panic!("a reply is a dictionary") };
            if reply.get("id").is_some_and(|found| *found == id) {
                let done = reply
                    .get("status")
                    .and_then(Value::as_array)
                    .is_some_and(|all| all.contains(&json!("done")));
                merged.extend(reply);
                if done {
                    return merged;
                }
            }
        }
    }

    /// One bencoded value, or `None` at the end of a collection.
    fn read(&mut self) -> Option<Value> {
        let mut token = vec![0];
        self.stream.read_exact(&mut token).unwrap();
        Some(match token[0] {
            b'e' => return None,
            b'l' => std::iter::from_fn(|| self.read()).collect(),
            b'd' => Value::Object(
                std::iter::from_fn(|| Some((self.read()?.as_str()?.to_owned(), self.read()?)))
                    .collect(),
            ),
            b'i' => self.stream.skip_until(b'e').map(|_| Value::Null).unwrap(),
            _ => {
                self.stream.read_until(b':', &mut token).unwrap();
                let mut text =
                    vec![0; str::from_utf8(&token[..token.len() - 1]).unwrap().parse().unwrap()];
                self.stream.read_exact(&mut text).unwrap();
                String::from_utf8(text).unwrap().into()
            }
        })
    }
}

impl Evaluator for Nrepl {
    fn eval(&mut self, code: &str) -> Option<String> {
        let reply = self.request(&[("op", "eval"), ("code", code)]);
        reply.get("value").filter(|_| !reply.contains_key("ex"))?.as_str().map(str::to_owned)
    }

    /// A new, warm session, so that nREPL does not pay for the class loaders that a long one accumulates.
    fn reset(&mut self) {
        if !self.session.is_empty() {
            self.request(&[("op", "close")]);
            self.session.clear();
        }
        self.session = self.request(&[("op", "clone")])["new-session"].as_str().unwrap().to_owned();
        self.eval("nil");
    }
}
