//! Times the toolkit in a large JVM: 2,000 namespaces, 40,000 functions and a million maps.
//! Each figure is a whole `eval` call over MCP. It fails if a median is over its target.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fmt::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use support::{Client, Launch};

const NAMESPACES: usize = 2000;
const FUNCTIONS: usize = 20;
const RUNS: usize = 15;

const ROWS: &str = "(def rows (mapv (fn [id] {:id id :name (str \"row \" id) :state (nth [:new :paid :sent] (mod id 3))
                                              :total (when (odd? id) (* 1.5 id)) :tags [:web]})
                                    (range 1000000)))";

/// The code, with `N` for a namespace that differs each run; what its value must hold; the target in ms.
const CASES: [(&str, &str, Option<u64>); 13] = [
    ("(def defined N)", "defined", None),
    ("(count (__r/vars \"step-N-\"))", "20", Some(22)),
    ("(count (__r/vars \"of stage N for\"))", "20", Some(22)),
    ("(count (__r/vars \"large/step\"))", "40000", None),
    ("(count (__r/nses \"stageN\"))", "11", Some(10)),
    ("(count (__r/nses \"large\"))", "2000", Some(10)),
    ("(count (__r/usages 'large.stageN/step-N-3))", "2", Some(500)),
    ("(count (__r/outline 'clojure.core))", "", Some(8)),
    ("(__r/source 'for)", "nil", Some(13)),
    ("(:reloaded (__r/reload!))", "[]", None),
    ("(count (:edits (__r/plan-rename 'large.stageN/step-N-3 'renamed)))", "3", None),
    ("(__r/shape rows)", ":max 999999", Some(500)),
    ("(fusee.toolkit.shape/get-automatic-shape rows)", ":partial", None),
];

/// Each function calls its namesake in the namespace with half the number.
fn generate_namespace(number: usize) -> String {
    let parent = number / 2;
    let require = format!("(:require [large.stage{parent} :as parent])");
    let mut source =
        format!("(ns large.stage{number} {})\n", if number > 0 { &require } else { "" });
    for step in 0..FUNCTIONS {
        let before = if number > 0 {
            format!("(parent/step-{parent}-{step} order)")
        } else {
            "order".into()
        };
        let doc = format!(
            "Works out step {step} of stage {number} for an order, and returns the order in its new state."
        );
        writeln!(
            source,
            "(defn step-{number}-{step} {doc:?} [order] (assoc {before} :step-{step} (str order)))"
        )
        .unwrap();
    }
    source
}

async fn time_eval(client: &Client, code: &str, expected: &str) -> Duration {
    let start = Instant::now();
    let value = client.eval_value(code).await;
    let elapsed = start.elapsed();
    support::assert_contains(&value, expected);
    elapsed
}

#[tokio::main]
async fn main() -> ExitCode {
    let launch = (0..NAMESPACES).fold(Launch::new(), |launch, number| {
        launch.file(&format!("large/stage{number}.clj"), &generate_namespace(number))
    });
    // These undo the test harness's checks and its quick compiler.
    let host =
        launch.jvm_option("-XX:-CheckJNICalls").jvm_option("-XX:TieredStopAtLevel=4").start().await;
    let client = host.connect_client().await;
    client.eval_value("(__r/manual)").await;
    // No keyword is namespaced, so this indexes every file and finds nothing.
    let search = "(__r/usages :large/absent)";
    let first_index_time = time_eval(&client, search, "[]").await;
    let load_start = Instant::now();
    for first in (0..NAMESPACES).step_by(250) {
        let load = format!(
            "(doseq [n (range {first} {})] (require (symbol (str \"large.stage\" n))))",
            first + 250
        );
        client.eval_value(&load).await;
    }
    let load_time = load_start.elapsed();
    client.eval_value(search).await;
    let edited = format!("large/stage{}.clj", NAMESPACES - 1);
    std::fs::write(
        host.get_directory().join(edited),
        generate_namespace(NAMESPACES - 1) + ":large/absent",
    )
    .unwrap();
    let update_time = time_eval(&client, search, ":line 22").await;
    let reload_time = time_eval(&client, "(count (:reloaded (__r/reload!)))", "1").await;
    client.eval_value(ROWS).await;

    println!(
        "JDK {}, Clojure {}",
        support::get_jdk_version(),
        client.eval_value("(clojure-version)").await
    );
    println!("load {load_time:.2?}; first index {first_index_time:.2?}");
    println!("after one edit: index {update_time:.2?}; reload! {reload_time:.2?}");
    println!("{:<48}{:>10}{:>10}{:>10}{:>10}", "ms", "first", "median", "slowest", "target");
    let mut met = first_index_time * 10 <= load_time;
    for (code, expected, target) in CASES {
        let mut times = Vec::new();
        for run in 0..=RUNS {
            times.push(
                time_eval(&client, &code.replace('N', &(120 + run).to_string()), expected)
                    .await
                    .as_millis(),
            );
        }
        let first = times.remove(0);
        times.sort();
        let median = times[RUNS / 2];
        met &= target.is_none_or(|target| median <= target.into());
        let target = target.map_or(String::new(), |target| target.to_string());
        println!("{code:<48}{first:>10}{median:>10}{:>10}{target:>10}", times[RUNS - 1]);
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
