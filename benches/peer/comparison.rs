//! The work on which Fusee is held against nREPL, and against no server at all.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use serde_json::json;

use crate::clients::{Evaluator, Mcp};
use crate::support::{Revision, get_jdk_version};
use crate::{Bench, get_percentile, measure_interleaved, measure_millis, sleep_millis};

const BATCH: usize = 100;
const TIMEOUT_MILLIS: f64 = 9_000.0;

/// The code of the `n`th small eval, and what it must give.
pub fn create_small_eval(n: usize) -> (String, Option<String>) {
    let user = n % 500;
    let (code, value) = match n % 10 {
        0 => (format!("(+ {n} 2)"), (n + 2).to_string()),
        1 => (format!("(:name (nth host/users {user}))"), format!("\"user{user}\"")),
        2 => ("(count (filter :admin host/users))".to_owned(), "72".to_owned()),
        3 => (format!("(let [x {n}] (* x 2))"), (n * 2).to_string()),
        4 => (format!("(do (println \"seen\" {n}) :ok)"), ":ok".to_owned()),
        5 => (format!("(mapv inc [{n} 1 2])"), format!("[{} 2 3]", n + 1)),
        6 => (format!("(select-keys (host/users {user}) [:id])"), format!("{{:id {user}}}")),
        7 => (format!("(clojure.string/upper-case \"a{n}\")"), format!("\"A{n}\"")),
        8 => (format!("(reduce (fn [sum x] (+ sum x)) {n} (range 10))"), (n + 45).to_string()),
        _ if n % 50 == 9 => return (format!("(throw (ex-info \"no\" {{:n {n}}}))"), None),
        _ => ("host/may-spin true".to_owned(), "true".to_owned()),
    };
    (code, Some(value))
}

pub fn measure_batch(client: &mut dyn Evaluator, first: usize) -> Vec<f64> {
    let timed = |(code, expected): (String, _)| {
        measure_millis(|| assert_eq!(client.eval(&code), expected, "{code}"))
    };
    (first..first + BATCH).map(create_small_eval).map(timed).collect()
}

pub fn measure_small_evals(bench: &Bench) {
    // The first half of each case warms it up.
    for (clients, rounds) in [(1, 100), (2, 30), (16, 16)] {
        let connect = |side| -> Box<dyn Evaluator> {
            match side {
                0 => Box::new(bench.connect_nrepl()),
                1 => Box::new(Mcp::new(bench.port, Revision::Handshake)),
                _ => Box::new(bench.connect_fusee()),
            }
        };
        let mut sides: [Vec<_>; 3] =
            std::array::from_fn(|side| (0..clients).map(|_| connect(side)).collect());
        let mut samples: [Vec<f64>; 3] = Default::default();
        for round in 0..rounds {
            for (side, samples) in sides.iter_mut().zip(&mut samples) {
                bench.unload_classes();
                thread::scope(|scope| {
                    side.iter_mut().for_each(|client| drop(scope.spawn(|| client.reset())));
                });
                let times: Vec<f64> = thread::scope(|scope| {
                    let running: Vec<_> = side
                        .iter_mut()
                        .map(|client| scope.spawn(|| measure_batch(&mut **client, round * BATCH)))
                        .collect();
                    running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
                });
                samples.extend(times.into_iter().filter(|_| round >= rounds / 2));
            }
        }
        for percent in [50, 99] {
            let [peer, old, new] =
                samples.each_ref().map(|samples| get_percentile(samples, percent));
            println!(
                "  {clients:2} clients, p{percent}: nREPL {peer:.3} ms; 2025-11-25 {old:.3} ms ({:.2}×); 2026-07-28 {new:.3} ms ({:.2}×)",
                peer / old,
                peer / new
            );
        }
    }
    measure_waiting_evals(bench);
    let codes: Vec<String> = (0..500).map(|n| create_small_eval(n).0).collect();
    bench.unload_classes();
    println!(
        "  bare, p50: {:.3} ms",
        bench.connect_nrepl().eval_number(&format!(
            "(host/time-bare (read-string {}))",
            json!(json!(codes).to_string())
        ))
    );

    let (mut nrepl, mut fusee) = (bench.connect_nrepl(), bench.connect_fusee());
    let [peer, own] = measure_interleaved(20, |side| {
        sleep_millis(100);
        let client: &mut dyn Evaluator = if side == 0 { &mut nrepl } else { &mut fusee };
        measure_millis(|| assert_eq!(client.eval_value("(+ 1 2)"), "3"))
    });
    println!(
        "  after a pause of 100 ms: nREPL {peer:.3} ms; Fusee {own:.3} ms ({:.2}×)",
        peer / own
    );
}

/// Evals that wait, as for a database, must overlap however few cores there are.
fn measure_waiting_evals(bench: &Bench) {
    let [peer, own] = measure_interleaved(5, |side| {
        bench.unload_classes();
        let work = || {
            let mut client: Box<dyn Evaluator> = if side == 0 {
                Box::new(bench.connect_nrepl())
            } else {
                Box::new(bench.connect_fusee())
            };
            client.reset();
            let mut wait = || assert_eq!(client.eval_value("(Thread/sleep 5)"), "nil");
            Vec::from_iter((0..BATCH).map(|_| measure_millis(&mut wait)))
        };
        let times: Vec<f64> = thread::scope(|scope| {
            let running = Vec::from_iter((0..16).map(|_| scope.spawn(work)));
            running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        get_percentile(&times, 50)
    });
    println!(
        "  16 clients that wait 5 ms, p50: nREPL {peer:.3} ms; Fusee {own:.3} ms ({:.2}×)",
        peer / own
    );
}

pub fn measure_printing(bench: &Bench) {
    let (mut nrepl, mut fusee) = (bench.connect_nrepl(), bench.connect_fusee());
    let [peer, own, bare] = measure_interleaved(5, |side| match side {
        0 => measure_millis(|| drop(nrepl.eval_value("(host/print-lines)"))),
        1 => measure_millis(|| {
            let metadata =
                fusee.call("eval", json!({"code": "(host/print-lines)", "await": 60_000}));
            assert!(metadata["out"].as_str().unwrap().ends_with("\n29999\n"));
        }),
        _ => fusee.eval_number("(host/time-lines false)"),
    });
    println!(
        "  30,000 lines: nREPL {peer:.0} ms; Fusee {own:.0} ms ({:.1}×); bare {bare:.0} ms (Fusee takes {:.2}× that)",
        peer / own,
        own / bare
    );
    for (name, function) in [("*out*", "time-lines"), ("System.out", "time-stream")] {
        let [bare, teed] = measure_interleaved(41, |side| {
            fusee.eval_number(&format!("(host/{function} {})", side == 1))
        });
        println!(
            "  the host's own {name}: {bare:.1} ms bare, {teed:.1} ms teed ({:+.1}%)",
            (teed / bare - 1.0) * 100.0
        );
    }
}

pub fn measure_million(bench: &Bench) {
    let (mut nrepl, mut fusee) = (bench.connect_nrepl(), bench.connect_fusee());
    let [peer, own] = measure_interleaved(15, |side| {
        let client: &mut dyn Evaluator = if side == 0 { &mut nrepl } else { &mut fusee };
        measure_millis(|| assert!(client.eval_value("host/million").starts_with("[0 1 2 ")))
    });
    println!(
        "  a million-element vector: nREPL {peer:.0} ms; Fusee {own:.2} ms ({:.0}×)",
        peer / own
    );
}

/// The loop notes the time as it spins, so the last note is when its core came free.
pub fn measure_stopping(bench: &Bench) {
    const SPIN: &str = "(while @host/may-spin (vreset! host/last-spin (System/currentTimeMillis)))";
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() * 1e3;
    let (mut fusee, mut nrepl) = (bench.connect_fusee(), bench.connect_nrepl());
    let mut watcher = bench.connect_fusee();
    let mut freed_after = |stop: &mut dyn FnMut()| {
        sleep_millis(1_000);
        let asked = now();
        stop();
        loop {
            sleep_millis(200);
            let last = watcher.eval_number("@host/last-spin");
            if now() - last > 150.0 || last - asked > TIMEOUT_MILLIS {
                return last - asked;
            }
        }
    };
    let mut stop_loops = |count| {
        let ids: Vec<u64> = (0..count).map(|_| fusee.start(SPIN)).collect();
        freed_after(&mut || {
            let report = fusee.call("cancel", json!({"ids": ids, "force": get_jdk_version() < 21}));
            assert!(ids.iter().all(|id| report["statuses"][id.to_string()] == "cancelled"));
        })
    };
    let (first, [one, four]) =
        (stop_loops(4), measure_interleaved(3, |side| stop_loops([1, 4][side])));
    let id = nrepl.send(&[("op", "eval"), ("code", SPIN)]);
    let peer = freed_after(&mut || drop(nrepl.send(&[("op", "interrupt"), ("interrupt-id", &id)])));
    let still = if peer > TIMEOUT_MILLIS { "still spinning after " } else { "" };
    println!(
        "  one loop: nREPL {still}{peer:.0} ms; Fusee {one:.0} ms ({:.0}×)",
        peer / one.max(1.0)
    );
    println!("  four loops: Fusee {four:.0} ms; {first:.0} ms on a JVM's first cancel");
}

pub fn measure_idle(bench: &Bench) {
    let field = |status: &str, name: &str| -> u64 {
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        line.and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap_or(0)
    };
    let process = format!("/proc/{}", bench.host.process.id());
    let wake_ups = || -> u64 {
        let threads = fs::read_dir(format!("{process}/task")).unwrap();
        let statuses = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok());
        statuses
            .filter(|status| status.starts_with("Name:\tfusee"))
            .map(|status| field(&status, "voluntary_ctxt_switches:"))
            .sum()
    };
    let toolkit_calls =
        "(defn square [x] (* x x)) @(q/task 1) (__r/vars \"mapcat\") (__r/source 'mapcat)";
    for (state, code) in [("one eval", "(+ 1 2)"), ("toolkit calls", toolkit_calls)] {
        // No eval may be running when the host takes its reading.
        let mut client = bench.connect_fusee();
        client.eval_value(&format!("{code} (def resident (host/measure-settled-kib))"));
        sleep_millis(10_000);
        let added = client.eval_number("(- @resident user/resident-before)");
        println!("  resident, after {state}: {:+.1} MB", added / 1024.0);
    }
    // Long enough for the timer of the closed connection to have gone by.
    sleep_millis(32_000);
    let before = wake_ups();
    sleep_millis(5_000);
    let woken = wake_ups() - before;
    println!("  wake-ups of Fusee's threads in 5 s: {woken}");
}
