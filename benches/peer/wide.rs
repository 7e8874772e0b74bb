//! Every tool, toolkit function and command, over HTTP, stdio and the command line, on a project
//! and data of a usual size and of ten times that.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::clients::Evaluator;
use crate::support::{get_clojure_classpath, get_java_path};
use crate::{Bench, measure_median, measure_millis};

/// Calls a tool, and returns the metadata of its result.
type Transport<'client> = dyn FnMut(&str, Value) -> Value + 'client;

const USUAL_NAMESPACE_COUNT: usize = 50;
const USUAL_ROW_COUNT: usize = 50_000;
const ROUND_COUNT: usize = 2;

/// Each must succeed, and leave the project as it was.
const TOOLKIT_CALLS: &[&str] = &[
    "(__r/manual)",
    "(__r/nses \"app\")",
    "(__r/vars \"step-7\")",
    "(__r/outline 'clojure.core)",
    "(__r/members String)",
    "(__r/doc 'reduce)",
    "(__r/source 'for)",
    "(__r/form 'app.part1/step-3)",
    "(__r/file 'clojure.core)",
    "(__r/usages 'app.part1/step-3)",
    "(__r/usages 'clojure.core/assoc)",
    "(__r/shape user/rows)",
    "user/rows",
    "(__r/threads)",
    "(__r/profile-cpu 100)",
    "(__r/profile-allocations 100)",
    "(__r/profile-locks 100)",
    "(__r/write-flame-graph user/profile \"profile.svg\")",
    "(__r/find-largest-vars)",
    "(__r/find-retainers (peek user/rows))",
    "(__r/inspect-object user/rows)",
    "(__r/instances java.util.TreeMap {:max-pause-ms 60000})",
    "(__r/console)",
    "(__r/watch! 'app.part0/step-1) (run! app.part1/step-1 user/rows) \
     (__r/replay-call (last (__r/calls 'app.part0/step-1))) (__r/unwatch!)",
    "(binding [*ns* (the-ns 'app.part1)] (eval '(defn step-2 [row] row))) \
     (__r/patch-var! 'app.part1/step-2) (__r/list-changes) (__r/revert-changes!)",
    "(__r/reload!)",
    "(__r/run-tests #\"app.*\")",
    "(__r/plan-rename 'app.part1/step-4 'renamed)",
    "(doseq [[old new] '[[app.part49/step-5 renamed] [app.part49/renamed step-5]]] \
       (__r/apply-rename! (__r/plan-rename old new)) (__r/reload!))",
    "(__r/list-changed-forms)",
    "(__r/find-affected-tests [(__r/form 'app.part1/step-3)])",
    "(let [id (:id (first (__r/evals)))] [(__r/res id) (__r/out id) (__r/log id) (__r/tasks id)])",
    "((__r/scoped-fn +) 1 2)",
    "(__r/sessions)",
    "(__r/release!)",
    "(let [error (Exception.)] [(__r/render (__r/profile error)) (__r/trace error)])",
];

pub fn run(bench: &Bench) {
    let mut relay = Relay::start(bench);
    for scale in [1, 10] {
        load_project(bench, scale);
        println!(
            "  {scale}×, in ms: the first call; medians over HTTP, stdio and the command line"
        );
        time_tools(bench, &mut relay);
    }
    time_commands(bench);
}

/// Each function calls the one of the same name in the namespace with half the number.
fn load_project(bench: &Bench, scale: usize) {
    let directory = bench.host.get_directory();
    let namespace_count = scale * USUAL_NAMESPACE_COUNT;
    fs::create_dir_all(directory.join("app")).unwrap();
    for number in 0..namespace_count {
        let parent = if number == 0 { String::new() } else { format!("app.part{}", number / 2) };
        let steps = String::from_iter((0..20).map(|step| {
            let input =
                if number == 0 { "row".into() } else { format!("({parent}/step-{step} row)") };
            format!(
                "(defn step-{step} \"Applies step {step}.\" [row] (assoc {input} :part {number}))\n"
            )
        }));
        let test =
            format!("(test/deftest step-test (test/is (= {{:part {number}}} (step-3 {{}}))))");
        let source = format!(
            "(ns app.part{number} (:require [clojure.test :as test] {parent}))\n{steps}{test}\n"
        );
        fs::write(directory.join(format!("app/part{number}.clj")), source).unwrap();
    }
    let commit =
        "git init -q && git add app && git -c user.name=- -c user.email=- commit -qm project";
    assert!(
        Command::new("sh").args(["-c", commit]).current_dir(directory).status().unwrap().success()
    );
    bench.connect_fusee().eval_value(&format!(
        "(dotimes [number {namespace_count}] (require (symbol (str \"app.part\" number))))
         (intern 'user 'rows (mapv (fn [id] {{:id id :name (str \"row \" id)}}) (range {})))
         (intern 'user 'profile (__r/profile-cpu #(dotimes [_ 20] (run! app.part9/step-1 user/rows))))",
        scale * USUAL_ROW_COUNT
    ));
}

fn time_tools(bench: &Bench, relay: &mut Relay) {
    let mut client = bench.connect_fusee();
    let mut time = |name: &str, rounds, work: &dyn Fn(&mut Transport), code: Option<&str>| {
        let first = measure_millis(|| work(&mut |tool, arguments| client.call(tool, arguments)));
        let http =
            measure_median(rounds, || work(&mut |tool, arguments| client.call(tool, arguments)));
        let stdio =
            measure_median(rounds, || work(&mut |tool, arguments| relay.call(tool, arguments)));
        let command = code.map(|code| format!("{:.1}", time_command(bench, &["eval", code])));
        println!(
            "  {first:8.1} {http:8.2} {stdio:8.2} {:>8}  {name:.70}",
            command.unwrap_or_default()
        );
    };
    let evaluate = |call: &mut Transport, code: &str, status: &str| {
        let metadata = call("eval", json!({"code": code, "await": 60_000}));
        assert_eq!(metadata["status"], status, "{code}: {metadata}");
    };
    time("(+ 1 2)", 2_000, &|call| evaluate(call, "(+ 1 2)", "done"), Some("(+ 1 2)"));
    time("(/ 1 0)", 300, &|call| evaluate(call, "(/ 1 0)", "failed"), None);
    let failed = bench.connect_fusee().call("eval", json!({"code": "(/ 1 0)", "await": 60_000}));
    let failure = format!("(__r/failure {})", failed["id"]);
    for code in [failure.as_str()].into_iter().chain(TOOLKIT_CALLS.iter().copied()) {
        time(code, ROUND_COUNT, &|call| evaluate(call, code, "done"), Some(code));
    }
    let list_statuses = |call: &mut Transport| {
        assert!(call("await", json!({"await": 0}))["statuses"].is_object());
    };
    time("await, with no ids", 300, &list_statuses, None);
    let start_and_cancel = |call: &mut Transport| {
        let id = call("eval", json!({"code": "@(promise)", "await": 1}))["id"].take();
        let report = call("await", json!({"all-of": [id], "await": 0}));
        assert_eq!(report["statuses"][id.to_string()], "running");
        assert_eq!(call("cancel", json!({"ids": [id]}))["statuses"][id.to_string()], "cancelled");
    };
    time("an eval that returns running, an await and a cancel", 50, &start_and_cancel, None);
}

fn time_commands(bench: &Bench) {
    let report = |name: &str, millis: f64| println!("  {millis:8.1}  fusee {name}");
    let (classpath, java) = (get_clojure_classpath(), get_java_path().display().to_string());
    let id = bench.connect_fusee().start("@(promise)").to_string();
    let commands: [&[&str]; 7] = [
        &["eval", "(host/print-lines)"],
        &["cancel", &id],
        &["ps"],
        &["token"],
        &["schema"],
        &["completions", "bash"],
        &["run", "--port", "0", "--", &java, "-cp", &classpath, "clojure.main", "-e", "nil"],
    ];
    for arguments in commands {
        report(&format!("{:.30}", arguments.join(" ")), time_command(bench, arguments));
    }
    let mut serve = build_command(bench, &["serve", "--port", "0", "--classpath", &classpath]);
    let wait_for_endpoint = || {
        let mut server = serve.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("fusee listening")));
        server.kill().and_then(|()| server.wait()).unwrap();
    };
    report("serve, until it listens", measure_median(ROUND_COUNT, wait_for_endpoint));
    let pid = bench.host.process.id().to_string();
    let reattach = || {
        run_command(bench, &["detach", &pid]);
        run_command(bench, &["attach", &pid, "--port", "0"]);
    };
    report("detach, then attach", measure_median(ROUND_COUNT, reattach));
}

fn build_command(bench: &Bench, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fusee"));
    command.args(arguments).env("FUSEE_URL", &bench.host.url);
    command.env("FUSEE_HOME", bench.host.get_state_directory());
    command
}

fn run_command(bench: &Bench, arguments: &[&str]) {
    let output = build_command(bench, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn time_command(bench: &Bench, arguments: &[&str]) -> f64 {
    measure_median(ROUND_COUNT, || run_command(bench, arguments))
}

/// A `fusee stdio` process, which ends when this is dropped.
struct Relay {
    process: Child,
    responses: BufReader<ChildStdout>,
}

impl Relay {
    fn start(bench: &Bench) -> Self {
        let mut command = build_command(bench, &["stdio"]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { responses: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["session"] = "relayed".into();
        let parameters = json!({"name": tool, "arguments": arguments});
        let message =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters});
        let requests = self.process.stdin.as_mut().unwrap();
        requests.write_all(format!("{message}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.responses.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"]["_meta"]["fusee/result"].take()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        self.process.wait().unwrap();
    }
}
