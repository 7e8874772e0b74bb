//! The cost of a small eval while the JVM holds ten times the usual of everything, and of huge inputs.

use serde_json::json;

use crate::clients::Evaluator;
use crate::comparison::measure_batch;
use crate::{Bench, get_percentile, measure_millis};

pub fn run(bench: &Bench) {
    let (mut fusee, mut other) = (bench.connect_fusee(), bench.connect_fusee());
    let mut report = |state: &str, batches: usize| {
        let mut times = Vec::new();
        for first in 0..batches {
            if first % 5 == 0 {
                bench.unload_classes();
            }
            times.extend(measure_batch(&mut fusee, first * 100));
        }
        println!("  {:.3} ms  {state}", get_percentile(&times[times.len() - 2_000..], 50));
    };
    report("a small eval, p50, with nothing else", 100);

    let running: Vec<u64> = (0..998).map(|_| other.start("@(promise)")).collect();
    report("with 998 evals running", 30);
    let time =
        measure_millis(|| drop(other.call("cancel", json!({"ids": running, "await": 60_000}))));
    println!("  {time:.0} ms  cancelling them");

    for _ in 0..99 {
        let ids: Vec<u64> = (0..100).map(|_| other.start("1")).collect();
        other.call("await", json!({"all-of": ids, "await": 60_000}));
    }
    report("with 9,900 results unread", 30);
    for _ in 0..990 {
        bench.connect_fusee().eval_value("1");
    }
    report("and 990 sessions", 30);

    let mut large = bench.connect_fusee();
    for scale in [1, 10] {
        let text = format!("(count \"{}\")", "x".repeat(400_000 * scale));
        let data =
            format!("(count (read-string {:?}))", format!("[{}]", "12345678 ".repeat(6_000)));
        let forms = format!("{data}\n").repeat(7 * scale);
        let line = format!("(print (.repeat \"x\" {}))", 10_000_000 * scale);
        println!(
            "  {:.0} ms  {} KB of code in {} forms",
            measure_millis(|| assert_eq!(large.eval_value(&forms), "6000")),
            forms.len() / 1000,
            7 * scale
        );
        // The JVM takes no string constant over 64 KB, so this form is read and then refused.
        println!(
            "  {:.0} ms  one form of {} KB",
            measure_millis(|| drop(large.eval(&text))),
            text.len() / 1000
        );
        println!(
            "  {:.0} ms  a line of output of {} MB",
            measure_millis(|| drop(large.eval_value(&line))),
            10 * scale
        );
    }
    report("after those", 30);
}
