//! Default cancels at random moments must leave the host's shared state intact.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::Launch;

/// Each eval loops over the host's operations, with some computation or a short wait of its own.
const EVALS: [&str; 5] = [
    "(loop [i SEED] (shared-state/operate i) (dorun (nth @shared-state/core-seqs (mod i 12))) (Thread/sleep 1) (when (shared-state/open?) (recur (inc i))))",
    "(loop [i SEED] (shared-state/operate i) (dotimes [j 300] (str j)) (when (shared-state/open?) (recur (inc i))))",
    "(loop [i SEED] (shared-state/operate i) (when (zero? (mod i 5)) (Thread/sleep 1)) (when (shared-state/open?) (recur (inc i))))",
    "(q/task (loop [i SEED] (shared-state/operate i) (reduce + (range 3000)) (when (shared-state/open?) (recur (inc i)))))",
    "@(future (loop [i SEED] (shared-state/operate i) (when (zero? (mod i 7)) (Thread/sleep 1)) (when (shared-state/open?) (recur (inc i)))))",
];
const CONCURRENT_EVALS: usize = 4;

/// FUSEE_STRESS_CANCELS sets the length of the run.
#[tokio::test]
async fn default_cancels_corrupt_nothing() {
    let cancels = std::env::var("FUSEE_STRESS_CANCELS").map_or(120, |count| count.parse().unwrap());
    let launch =
        (0..4).fold(Launch::new().jvm_option("-XX:TieredStopAtLevel=4"), |launch, index| {
            let source = format!("(ns lib{index}) (Thread/sleep 3) (def last-definition true)");
            launch.file(&format!("lib{index}.clj"), &source)
        });
    let host = launch
        .file("shared_state.clj", include_str!("shared_state.clj"))
        .before("(require 'shared-state)")
        .start()
        .await;
    let client = host.connect_client().await;
    let mut random = StdRng::seed_from_u64(3);
    let mut still_running_count = 0;
    for round in 0..cancels / CONCURRENT_EVALS {
        client.eval_value("(shared-state/open!)").await;
        let mut ids = Vec::new();
        for _ in 0..CONCURRENT_EVALS {
            let code = EVALS[random.random_range(0..EVALS.len())];
            ids.push(
                client
                    .start(&code.replace("SEED", &random.random_range(0..1000).to_string()))
                    .await,
            );
        }
        for id in &ids {
            tokio::time::sleep(Duration::from_micros(random.random_range(0..12_000))).await;
            client.call("cancel", json!({"ids": [id], "await": 0})).await;
        }
        // An eval that a default cancel cannot stop leaves its loop, with any interrupt that it was sent.
        let report = client.call("await", json!({"all-of": ids, "await": 250})).await;
        still_running_count +=
            ids.iter().filter(|id| report.get_status_of(**id) == "running").count();
        client.eval_value("(shared-state/close!)").await;
        for id in ids {
            assert_eq!(client.wait_for_status(id).await, "cancelled");
        }
        assert_eq!(
            client.eval_value("(__r/release!) (shared-state/find-corruptions)").await,
            "[]",
            "after round {round}"
        );
    }
    println!(
        "{cancels} cancels, no corruption; {still_running_count} were still running after 250 ms"
    );
    assert!(still_running_count < cancels, "no cancel took effect");
}
