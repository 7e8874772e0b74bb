//! The heap guard stops the eval that fills the heap, and nothing else, on every collector.

mod retention;
mod stops;
mod stress;

use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::support::{Client, Launch, get_timeout, wait_until};

const STOP_MESSAGE: &str = "was filling the heap";

/// Like `OUTLIVING_RUNAWAYS`, with a body that is not the eval's code and that starts late.
const DELEGATED_RUNAWAYS: &[&str] = &[
    "(send-off (agent nil) service/fill-later)",
    "(future-call service/fill-later)",
    "(send-off (agent []) into (concat (keep deref [(future (Thread/sleep 1500))]) (range)))",
];

fn launch_service(collector: &str) -> Launch {
    (Launch::new().file("service.clj", include_str!("service.clj")).before("(require 'service)"))
        .jvm_option("-Xmx256m")
        .jvm_option("-XX:+ExitOnOutOfMemoryError")
        .jvm_option(&format!("-XX:+Use{collector}GC"))
}

/// Sends requests to the host until the sender is dropped. Returns their count and the failures.
async fn start_traffic(
    client: &Client,
) -> (mpsc::Sender<()>, thread::JoinHandle<(u32, Vec<String>)>) {
    let port: u16 = client.eval_value("(.getLocalPort service/server)").await.parse().unwrap();
    let send_request = move || {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(get_timeout()))?;
        let mut response = String::new();
        stream.read_to_string(&mut response).map(|_| response)
    };
    let (sender, receiver) = mpsc::channel();
    let traffic = thread::spawn(move || {
        let (mut request_count, mut failures) = (0, Vec::new());
        while receiver.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
            request_count += 1;
            match send_request() {
                Ok(response) if response == "true 5000" => {}
                other => failures.push(format!("{other:?}")),
            }
        }
        (request_count, failures)
    });
    (sender, traffic)
}

async fn assert_outliving_work_is_stopped(client: &Client, code: &str) {
    client.eval_value("(def start (promise))").await;
    let id = client.eval(&format!("(do {code} nil)")).await.get_id();
    wait_for_announcement(client, id, client.eval("(deliver start true) nil").await.text).await;
}

/// `text` has the results that have been read since the work of eval `id` started.
async fn wait_for_announcement(client: &Client, id: u64, text: String) {
    wait_for_footer(client, &format!("eval {id}: stopped — its work {STOP_MESSAGE}"), text).await;
}

/// Evaluates until `expected` is in `text` or in a new result.
async fn wait_for_footer(client: &Client, expected: &str, mut text: String) {
    wait_until(expected, async || {
        tokio::time::sleep(Duration::from_millis(50)).await;
        text += &client.eval("nil").await.text;
        text.contains(expected).then_some(())
    })
    .await;
}

/// Stopped work that its eval does not own may still be unwinding.
async fn wait_until_heap_is_free(client: &Client) {
    client.wait_until("(empty? (filter :outliving (evals)))").await;
    let is_filling = "(fn [frame] (= \"service$fill\" (.getClassName ^StackTraceElement frame)))";
    client
        .wait_until(&format!("(not-any? {is_filling} (mapcat val (Thread/getAllStackTraces)))"))
        .await;
}
