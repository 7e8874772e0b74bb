//! The cost of one call of a directly linked function under a watch of Fusee's and of Arthas's, in one JVM.

mod arthas;
#[allow(dead_code, reason = "the benchmark uses only a part")]
#[path = "../tests/toolkit/watching/depot.rs"]
mod depot;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::{self, File};

use arthas::Arthas;
use support::{Client, Launch, wait_until};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arthas = Arthas::install_and_isolate();
    let jvm_options = [
        "-XX:TieredStopAtLevel=4",
        "-XX:-CheckJNICalls",
        "-XX:+UsePerfData",
        "-XX:+UseG1GC",
        "-Dclojure.compiler.direct-linking=true",
    ];
    let launch = Launch::new().classpath(&*depot::CLASSES).before("(require 'depot.web)");
    let host = jvm_options.into_iter().fold(launch, Launch::jvm_option).start().await;
    let client = &host.connect_client().await;
    client.eval_value(include_str!("watch.clj")).await;

    println!("JDK {}, nanoseconds a call", support::get_jdk_version());
    measure(client, "not watched").await;
    client.eval_value("(__r/watch! 'depot.prices/price {:when #(nil? (first (:args %)))})").await;
    let false_condition = measure(client, "Fusee, a false condition").await;
    client.eval_value("(__r/watch! 'depot.prices/price)").await;
    let recorded = measure(client, "Fusee, recorded").await;
    client.eval_value("(__r/watch! 'depot.prices/price {:stack? true})").await;
    measure(client, "Fusee, recorded with a stack").await;
    client.eval_value("(__r/unwatch!)").await;
    measure(client, "after the watch has ended").await;

    arthas.attach(host.process.id(), host.get_directory());
    for (label, condition, own_nanos) in
        [("a false condition", "params[0]==null", false_condition), ("recorded", "true", recorded)]
    {
        let log = host.get_directory().join("arthas.log");
        let command = format!(
            "watch depot.prices$price invokeStatic {{params,returnObj}} {condition} -n 2000000000"
        );
        let output = File::create(&log).unwrap();
        let mut watcher = arthas.build_command(&command).stdout(output).spawn().unwrap();
        let is_watching =
            async || fs::read_to_string(&log).unwrap().contains("method count: 1").then_some(());
        wait_until("Arthas has instrumented the function", is_watching).await;
        let nanos = measure(client, &format!("Arthas, {label}")).await;
        println!("  {:.0} times Fusee's", nanos / own_nanos);
        watcher.kill().unwrap();
        watcher.wait().unwrap();
    }
}

async fn measure(client: &Client, label: &str) -> f64 {
    let nanos = client.eval_value("(measure-call)").await.parse().unwrap();
    println!("{label}: {nanos:.1}");
    nanos
}
