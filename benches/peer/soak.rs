//! Mixed calls from 16 clients. Every result must be the caller's own, and the JVM must stay flat.

use std::thread;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::clients::{Evaluator, Mcp};
use crate::support::Revision;
use crate::{Bench, sleep_millis};

const CLIENTS: u64 = 16;
const STAGES: u64 = 10;
const CALLS: u64 = 500_000;

pub fn run(bench: &Bench) {
    println!(
        "  calls: [resident KiB, trimmed KiB, heap KiB, metaspace KiB, threads, JNI global references]"
    );
    for stage in 1..=STAGES {
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                scope.spawn(move || run_client(bench.port, stage * CLIENTS + client));
            }
        });
        sleep_millis(1_500);
        println!(
            "  {}: {}",
            stage * CALLS / STAGES,
            bench.connect_fusee().eval_value("(host/measure-footprint)")
        );
    }
}

fn run_client(port: u16, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let revision = if seed.is_multiple_of(2) { Revision::Stateless } else { Revision::Handshake };
    let mut client = Mcp::new(port, revision);
    for _ in 0..CALLS / STAGES / CLIENTS {
        let mark: u32 = random.random();
        match random.random_range(0..100) {
            0 => {
                client.eval_value("(__r/release!)");
                client = Mcp::new(port, revision);
            }
            1 => {
                let mut leaving = Mcp::new(port, revision);
                leaving.session.clone_from(&client.session);
                if leaving.session != "new" {
                    leaving.send("eval", json!({"code": format!("(Thread/sleep 1) {mark}")}));
                }
            }
            2 => {
                let id = client.start("(q/task @(promise))");
                let report = client.call("cancel", json!({"ids": [id], "await": 60_000}));
                assert_eq!(report["statuses"][id.to_string()], "cancelled");
            }
            3..8 => {
                let metadata = client.call(
                    "eval",
                    json!({"code": format!("(throw (Exception. \"{mark}\"))"), "await": 60_000}),
                );
                assert!(
                    metadata["error"]
                        .as_str()
                        .unwrap()
                        .starts_with(&format!("java.lang.Exception: {mark}\n"))
                );
            }
            8..12 => {
                let id = client.start(&format!("(q/sleep 1 {mark})"));
                assert_eq!(client.eval_value(&format!("@(res {id})")), mark.to_string());
            }
            _ => {
                let metadata = client.call("eval", json!({"code": format!("(do (println {mark}) (def mine {mark}) mine)"), "await": 60_000}));
                assert_eq!(
                    (&metadata["value"], &metadata["out"]),
                    (&json!(mark.to_string()), &json!(format!("{mark}\n")))
                );
            }
        }
    }
    client.eval_value("(__r/release!)");
}
