//! Fusee beside nREPL in one JVM: `cargo bench --bench peer [-- SECTION…]`.
//! Every reply is checked. `docs/performance.md` has the figures.

mod clients;
mod comparison;
mod first_call;
mod growth;
mod soak;
#[path = "../../tests/support/mod.rs"]
mod support;
mod tasks;
mod wide;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clients::{Mcp, Nrepl};
use support::{Host, Launch, Revision};

type Section = fn(&Bench);

const SECTIONS: [(&str, Section); 10] = [
    ("first", first_call::run),
    ("idle", comparison::measure_idle),
    ("small", comparison::measure_small_evals),
    ("printing", comparison::measure_printing),
    ("million", comparison::measure_million),
    ("stop", comparison::measure_stopping),
    ("tasks", tasks::run),
    ("wide", wide::run),
    ("growth", growth::run),
    ("soak", soak::run),
];

pub struct Bench {
    host: Host,
    port: u16,
    nrepl_port: u16,
}

fn main() {
    let named: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("JDK {}", support::get_jdk_version());
    for (name, section) in SECTIONS {
        // The soak takes minutes, so it runs only by name.
        if named.iter().any(|word| word == name) || (named.is_empty() && name != "soak") {
            println!("\n{name}");
            section(&Bench::start(name));
        }
    }
}

/// nREPL 1.3 is published only on Clojars, and inside Leiningen's jar, which conda-forge has.
fn install_nrepl() -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("leiningen");
    let jar = prefix.join("lib/leiningen/libexec/leiningen-2.12.0-standalone.jar");
    if !jar.exists() {
        let mut command = Command::new("micromamba");
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--no-deps",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        assert!(
            command
                .arg(&prefix)
                .arg("leiningen=2.12.0")
                .status()
                .expect("needs micromamba")
                .success()
        );
    }
    jar
}

impl Bench {
    fn start(section: &str) -> Self {
        // The optimizing compiler's scratch memory comes and goes by more than Fusee takes.
        let (tier, baseline) = match section {
            "idle" => (1, "(def resident-before @(host/measure-settled-kib))"),
            _ => (4, ""),
        };
        let launch = Launch::new()
            .classpath(install_nrepl())
            .file("host.clj", include_str!("host.clj"))
            .jvm_option("-XX:-CheckJNICalls")
            .jvm_option(&format!("-XX:TieredStopAtLevel={tier}"))
            // A heap of fixed size, so that resident memory shows only what is outside it.
            .jvm_option("-Xms1g")
            .jvm_option("-Xmx1g")
            .jvm_option("-XX:+AlwaysPreTouch")
            .before("(require 'host) (host/start-nrepl)")
            .before(baseline);
        let host = tokio::runtime::Runtime::new().unwrap().block_on(launch.start());
        let port = host.url.parse::<http::Uri>().unwrap().port_u16().unwrap();
        let nrepl_port = std::fs::read_to_string(host.get_directory().join("nrepl-port"))
            .unwrap()
            .parse()
            .unwrap();
        Self { host, port, nrepl_port }
    }

    fn connect_fusee(&self) -> Mcp {
        Mcp::new(self.port, Revision::Stateless)
    }

    /// Each eval leaves a class loader, and until those are collected the JVM is slower to link any
    /// class, whoever asks. Without this, each side would pay for what the others had left.
    fn unload_classes(&self) {
        clients::Evaluator::eval_value(&mut self.connect_fusee(), "(host/unload-classes)");
    }

    fn connect_nrepl(&self) -> Nrepl {
        Nrepl::new(self.nrepl_port)
    }
}

fn measure_millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

fn get_percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * percent / 100]
}

/// The median of each of several measurements, taken in turn after as many rounds to warm up.
fn measure_interleaved<const COUNT: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> [f64; COUNT] {
    let samples: Vec<[f64; COUNT]> =
        (0..2 * rounds).map(|_| std::array::from_fn(&mut measure)).collect();
    std::array::from_fn(|which| {
        get_percentile(&samples[rounds..].iter().map(|round| round[which]).collect::<Vec<_>>(), 50)
    })
}

fn measure_median(rounds: usize, mut work: impl FnMut()) -> f64 {
    measure_interleaved::<1>(rounds, |_| measure_millis(&mut work))[0]
}

fn sleep_millis(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}
