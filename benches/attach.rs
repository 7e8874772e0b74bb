//! The time from attach to the first value, and the memory that it adds, for Fusee and for Arthas.
//! Every round has a fresh JVM, and runs the commands as a user would.

mod arthas;
#[path = "../tests/system/shop.rs"]
mod shop;
#[path = "../tests/support/mod.rs"]
mod support;
#[path = "../tests/cli/workspace.rs"]
mod workspace;

use std::process::Command;
use std::time::{Duration, Instant};

use arthas::Arthas;
use workspace::{Process, RunCommand, Workspace};

const ROUND_COUNT: usize = 3;
/// The JVM keeps its compilers' scratch memory for up to five seconds.
const SETTLE_TIME: Duration = Duration::from_secs(6);
/// With a heap of fixed size, resident memory does not depend on when the collector resizes it.
const HEAP_OPTIONS: [&str; 3] = ["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arthas = Arthas::install_and_isolate();
    println!("JDK {}, medians of {ROUND_COUNT} fresh JVMs", support::get_jdk_version());
    for (label, has_clojure) in [("a Ring application", true), ("plain Java", false)] {
        let mut samples: [Vec<_>; 2] = Default::default();
        for round in 0..2 * ROUND_COUNT {
            let peer = (round % 2 == 1).then_some(&arthas);
            samples[round % 2].push(measure_attach(has_clojure, peer).await);
        }
        let [own, peer] = samples.map(|samples| {
            [0, 1].map(|column| {
                let mut values = Vec::from_iter(samples.iter().map(|sample| sample[column]));
                values.sort_by(f64::total_cmp);
                values[ROUND_COUNT / 2]
            })
        });
        println!(
            "{label}: Fusee {:.0} ms, {:+.1} MiB; Arthas {:.0} ms, {:+.1} MiB",
            own[0], own[1], peer[0], peer[1]
        );
    }
}

/// Returns the milliseconds to the first value, and the added MiB.
async fn measure_attach(has_clojure: bool, arthas: Option<&Arthas>) -> [f64; 2] {
    let workspace = Workspace::new();
    let host = start_host(&workspace, has_clojure).await;
    let (memory_before, start) = (measure_memory_mib(&host), Instant::now());
    let mut command = match arthas {
        Some(arthas) => {
            arthas.attach(host.child.id(), &workspace.resolve_path(""));
            arthas.build_command("ognl 6000+7")
        }
        None => {
            let attach = workspace
                .build_fusee_command(&["attach", &host.get_pid(), "--port", "0"])
                .output()
                .unwrap();
            assert!(attach.status.success());
            workspace.build_fusee_command(&["eval", "(+ 6000 7)"])
        }
    };
    let output = command.output().unwrap();
    let millis = start.elapsed().as_secs_f64() * 1e3;
    support::assert_contains(&String::from_utf8_lossy(&output.stdout), "6007");
    [millis, measure_memory_mib(&host) - memory_before]
}

async fn start_host(workspace: &Workspace, has_clojure: bool) -> Process {
    if has_clojure {
        let host = shop::build_command(workspace, &HEAP_OPTIONS).start();
        reqwest::get(host.wait_for_line("shop on ").await).await.unwrap();
        return host;
    }
    workspace.write("Billing.java", include_str!("../tests/cli/fixtures/Billing.java"));
    workspace
        .build_command(support::get_java_path().with_file_name("javac"))
        .arg("Billing.java")
        .expect_success()
        .await;
    let host = workspace
        .build_command(support::get_java_path())
        .args(HEAP_OPTIONS)
        .args(["-cp", ".", "Billing"])
        .start();
    host.wait_for_line(":ready").await;
    host
}

/// Returns the resident memory plus the live heap.
fn measure_memory_mib(process: &Process) -> f64 {
    let run_jcmd = |command: &str| {
        let mut jcmd = Command::new(support::get_java_path().with_file_name("jcmd"));
        String::from_utf8(jcmd.args([process.get_pid().as_str(), command]).output().unwrap().stdout)
            .unwrap()
    };
    std::thread::sleep(SETTLE_TIME);
    let histogram = run_jcmd("GC.class_histogram");
    let heap_bytes: u64 = histogram.split_whitespace().last().unwrap().parse().unwrap();
    run_jcmd("System.trim_native_heap");
    let statistics = procfs::process::Process::new(process.child.id().cast_signed()).unwrap();
    let resident_bytes = statistics.statm().unwrap().resident * procfs::page_size();
    (resident_bytes + heap_bytes) as f64 / f64::from(1 << 20)
}
