//! Measures what profiles and heap analysis cost the host. It fails if a figure misses its target.
//!
//! `cargo bench --bench profiling -- cpu`, `heap` or `growth` runs one part.

#[path = "../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use support::{Client, Host, Launch};

const ROUND_COUNT: usize = 6;
const ROUND_MILLIS: u32 = 1500;
const SAFEPOINT_LOG: &str = "safepoints.log";

/// Ten objects a row: a map, its array, two strings with their arrays, a vector, its array and two numbers.
const CREATE_ROWS: &str = "(intern 'user 'rows (atom (mapv (fn [id] {:id (+ 1000 id) :name (str \"row \" id) :note (str id)
                                                                  :amounts (vector (* 1.5 id))})
                                                        (range 1000000))))
                           nil";

async fn start_host(namespace: &str) -> (Host, Client) {
    let host = Launch::new()
        .classpath(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolkit/fixtures"))
        // The first two undo the test harness's checks and its quick compiler.
        .jvm_option("-XX:-CheckJNICalls")
        .jvm_option("-XX:TieredStopAtLevel=4")
        .jvm_option("-XX:+UseG1GC")
        .jvm_option("-Xmx2g")
        .jvm_option(&format!("-Xlog:safepoint:file={SAFEPOINT_LOG}"))
        .jvm_option("-Dclojure.compiler.direct-linking=true")
        .before(&format!("(require 'diagnosis.{namespace})"))
        .start()
        .await;
    let client = host.connect_client().await;
    (host, client)
}

fn report(name: &str, value: f64, limit: f64) -> bool {
    println!("{name:<72}{value:>9.2}   target < {limit}");
    value < limit
}

fn find_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Compares a busy thread's throughput during whole `profile-cpu` calls with that between them.
async fn measure_profile_overhead() -> bool {
    let (_host, client) = start_host("workload").await;
    let measure_rate = async |code: &str| {
        let code = format!(
            "(let [batch-count #(.get diagnosis.workload/batch-count), initial (batch-count), start (System/nanoTime)]
               {code}
               (/ (- (batch-count) initial) 1e-9 (- (System/nanoTime) start)))"
        );
        client.eval_value(&code).await.parse::<f64>().unwrap()
    };
    let (sleep, profile) =
        (format!("(Thread/sleep {ROUND_MILLIS})"), format!("(__r/profile-cpu {ROUND_MILLIS})"));
    client
        .eval_value(&format!(
            "(diagnosis.workload/start-threads! diagnosis.workload/compute) {sleep}"
        ))
        .await;
    let initial_rate = measure_rate(&sleep).await;
    let first_loss = 100.0 * (1.0 - measure_rate(&profile).await / initial_rate);
    println!(
        "{:<72}{first_loss:>9.2}",
        "throughput lost during the first profile, which recompiles, %"
    );
    let (mut idle_rates, mut profiled_rates) = (Vec::new(), Vec::new());
    for _ in 0..ROUND_COUNT {
        idle_rates.push(measure_rate(&sleep).await);
        profiled_rates.push(measure_rate(&profile).await);
    }
    let (idle_rate, profiled_rate) = (find_median(idle_rates), find_median(profiled_rates));
    report("throughput lost during a profile, %", 100.0 * (1.0 - profiled_rate / idle_rate), 3.0)
        & report("throughput lost for good, %", 100.0 * (1.0 - idle_rate / initial_rate), 3.0)
}

/// Returns the total length of the JVM's safepoints so far, in milliseconds.
fn sum_pauses(host: &Host) -> f64 {
    let log = fs::read_to_string(host.get_directory().join(SAFEPOINT_LOG)).unwrap();
    let parse_nanos =
        |line: &str| line.split_once("Total: ")?.1.split(' ').next()?.parse::<f64>().ok();
    log.lines().filter_map(parse_nanos).sum::<f64>() / 1e6
}

fn read_memory_kib(host: &Host, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", host.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

async fn compare_with_heap_dump() -> bool {
    let (host, client) = start_host("graphs").await;
    client.eval_value(&format!("{CREATE_ROWS} (System/gc)")).await;
    let mut measurements = Vec::new();
    for (code, expected) in [
        ("(__r/find-largest-vars)", "[{:sym user/rows"),
        ("(__r/find-retainers (peek @user/rows))", "{:index 999999}"),
    ] {
        // This resets the peak to the current size.
        fs::write(format!("/proc/{}/clear_refs", host.process.id()), "5").unwrap();
        let (initial_pauses, initial_kib) = (sum_pauses(&host), read_memory_kib(&host, "VmRSS"));
        let start = Instant::now();
        let result = client.eval(code).await;
        support::assert_contains(&result.text, expected);
        let pause_millis = sum_pauses(&host) - initial_pauses;
        println!(
            "{code}: {:.1?}, paused {pause_millis:.0} ms, RSS {initial_kib} KiB\n{}",
            start.elapsed(),
            result.get_output()
        );
        let growth = 100.0 * (read_memory_kib(&host, "VmHWM") / initial_kib - 1.0);
        measurements.push((code, pause_millis, growth));
    }

    let initial_pauses = sum_pauses(&host);
    let dump = Command::new(support::get_java_path().with_file_name("jcmd"))
        .args([&host.process.id().to_string(), "GC.heap_dump"])
        .arg(host.get_directory().join("heap.hprof"))
        .output()
        .unwrap();
    support::assert_contains(&String::from_utf8_lossy(&dump.stdout), "Heap dump file created");
    let dump_millis = sum_pauses(&host) - initial_pauses;
    println!("jcmd GC.heap_dump: paused {dump_millis:.0} ms");
    println!("{}", client.eval_error("(__r/instances)").await.trim());
    print!("{}", client.eval("(__r/instances {:max-pause-ms 60000})").await.get_output());

    measurements.into_iter().fold(true, |is_met, (code, pause_millis, growth)| {
        is_met
            & report(
                &format!("{code}, % of the dump's pause"),
                100.0 * pause_millis / dump_millis,
                10.0,
            )
            & report(&format!("{code}, % more peak RSS"), growth, 10.0)
    })
}

/// Ten times the objects may take twenty times as long, because they no longer fit the CPU's caches.
async fn measure_growth() -> bool {
    let (_host, client) = start_host("graphs").await;
    client.eval_value("(__r/find-largest-vars)").await;
    let mut is_met = true;
    for shape in ["tree", "ring", "ladder", "random"] {
        let mut seconds = Vec::new();
        for node_count in [1_000_000, 10_000_000] {
            client
                .eval_value(&format!("(diagnosis.graphs/install-graph! :{shape} {node_count})"))
                .await;
            let start = Instant::now();
            let result = client.eval("(:bytes (first (__r/find-largest-vars)))").await;
            seconds.push(start.elapsed().as_secs_f64());
            support::assert_lacks(result.get_output(), "partial");
            println!(
                "{shape}, {node_count} objects: {:.2?}, {} bytes",
                start.elapsed(),
                result.metadata["value"]
            );
        }
        is_met &= report(
            &format!("{shape}: time for 10 million objects / time for 1 million"),
            seconds[1] / seconds[0],
            20.0,
        );
    }
    is_met
}

#[tokio::main]
async fn main() -> ExitCode {
    let parts: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_selected = |name: &str| parts.is_empty() || parts.iter().any(|part| part == name);
    println!("JDK {}", support::get_jdk_version());
    let is_met = (!is_selected("cpu") || measure_profile_overhead().await)
        & (!is_selected("heap") || compare_with_heap_dump().await)
        & (!is_selected("growth") || measure_growth().await);
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
