//! The cost of starting and cancelling many tasks.

use serde_json::json;

use crate::clients::Evaluator;
use crate::support::get_jdk_version;
use crate::{Bench, measure_median, measure_millis, sleep_millis};

pub fn run(bench: &Bench) {
    let mut fusee = bench.connect_fusee();
    let count = if get_jdk_version() >= 21 { 10_000 } else { 1_000 };
    for (name, body) in [
        ("task", "(q/task i)"),
        ("cpu-task", "(q/cpu-task i)"),
        ("q", "(q/q i)"),
        ("sleep", "(q/sleep 0 i)"),
    ] {
        fusee
            .eval_value(&format!("(defn fan-out [] (count @(q/qfor [i (range {count})] {body})))"));
        let time =
            measure_median(40, || assert_eq!(fusee.eval_number("(fan-out)"), f64::from(count)));
        println!("  qfor over {count} of {name}: {:.2} µs a task", time * 1e3 / f64::from(count));
    }
    let sleepers =
        |time| format!("(count @(q/qfor [i (range {count})] (q/task (Thread/sleep {time}))))");
    println!(
        "  {count} tasks that sleep 100 ms: {:.0} ms",
        measure_millis(|| assert_eq!(fusee.eval_number(&sleepers(100)), f64::from(count)))
    );
    for which in ["a JVM's first cancel", "a later cancel"] {
        let id = fusee.start(&sleepers(600_000));
        sleep_millis(1_500);
        let cancel = || {
            assert_eq!(
                fusee.call("cancel", json!({"ids": [id], "await": 60_000}))["statuses"]
                    [id.to_string()],
                "cancelled"
            )
        };
        println!("  cancelling {count} sleeping tasks, {which}: {:.0} ms", measure_millis(cancel));
    }
}
