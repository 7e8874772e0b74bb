//! The first call of each kind in a JVM, a few seconds after a client has connected.

use std::process::Command;

use crate::clients::Evaluator;
use crate::support::{get_clojure_classpath, get_java_path};
use crate::{Bench, measure_median, measure_millis, sleep_millis};

const FIRST_CALLS: &[&str] = &[
    "(+ 1 2)",
    "(defn square [x] (* x x))",
    "(/ 1 0)",
    "@(q/task 1)",
    "(__r/vars \"mapcat\")",
    "(__r/source 'mapcat)",
    "(__r/manual)",
    "(__r/nses \"string\")",
    "(__r/outline 'host)",
    "(__r/shape host/users)",
    "(__r/evals)",
    "(__r/console)",
    "(__r/inspect-object host/users)",
    "(__r/usages 'host/users)",
    "(__r/watch! 'host/print-lines)",
    "(__r/reload!)",
    "(__r/run-tests 'host)",
];

pub fn run(bench: &Bench) {
    let mut command = Command::new(get_java_path());
    command.args(["-cp", &get_clojure_classpath(), "clojure.main", "-e", "nil"]);
    let baseline = measure_median(3, || assert!(command.status().unwrap().success()));
    println!("  clojure.main -e nil: {baseline:.0} ms");
    let mut fusee = bench.connect_fusee();
    fusee.list_tools();
    sleep_millis(4_000);
    for &code in FIRST_CALLS {
        let time =
            measure_millis(|| assert_eq!(fusee.eval(code).is_none(), code == "(/ 1 0)", "{code}"));
        println!("  {time:6.1} ms ({:.2} of that)  {code}", time / baseline);
    }
}
