//! A host serves requests and keeps an invariant while runaway and harmless evals run.

use std::time::Instant;

use super::{
    DELEGATED_RUNAWAYS, STOP_MESSAGE, assert_outliving_work_is_stopped, launch_service,
    start_traffic, wait_until_heap_is_free,
};
use crate::support::{Host, assert_contains};

const COLLECTORS: [&str; 5] = ["G1", "Parallel", "Serial", "Shenandoah", "Z"];

/// Each of these fails with `STOP_MESSAGE`.
const RUNAWAYS: &[&str] = &[
    "(doall (pmap (fn [_] (byte-array 200000)) (range)))",
    "(let [text (StringBuilder.)] (while true (.append text \"0123456789abcdef\")))",
    "(vec (repeatedly #(do (service/transfer!) (byte-array 20000))))",
    "(vec (repeatedly #(byte-array 140000)))",
    "(count (vec (range)))",
    "(loop [text \"x\"] (recur (str text text)))",
    "(let [chunk (apply str (repeat 1000000 \"x\"))] (loop [text \"\"] (recur (str text chunk))))",
    "(apply str (repeat \"0123456789\"))",
    "(let [out (java.io.ByteArrayOutputStream.) block (byte-array 4096)] (while true (.writeBytes out block)))",
    "(let [items (java.util.ArrayList.)] (while true (.add items :x)))",
    "(let [items (java.util.HashMap.)] (doseq [i (range)] (.put items i (byte-array 100))))",
    "(let [numbers (iterate inc 0)] (+ (count numbers) (first numbers)))",
    "(vec (repeatedly #(byte-array 270000)))",
    "(vec (repeatedly #(byte-array 1100000)))",
    "(vec (repeatedly #(byte-array 30000000)))",
    "(vec (repeatedly #(do (Thread/sleep 1) (byte-array 400000))))",
    "(service/fill)",
    "(doall (pmap service/create-block (range)))",
    "(dorun (pmap service/fill [1 2 3 4]))",
    "@(service/fill-async)",
    "@(future (service/fill))",
    "(run! deref (mapv (fn [_] (future (service/fill))) (range 30)))",
    "(run! deref (mapv (fn [_] (future (service/fill))) (range 300)))",
    "(service/fill-on-thread)",
    "(doto (Thread. #(service/fill)) .start .join)",
    "(doto (Thread. service/fill) .start .join)",
    "(q/task (service/fill))",
    "(q/qfor [_ (range 50)] (q/task (vec (repeatedly #(byte-array 10000)))))",
    "(do (send (agent nil) service/fill) @(promise))",
    "(let [pool (java.util.concurrent.Executors/newSingleThreadExecutor)]
       (try (.get (.submit pool ^Callable (fn [] (service/fill)))) (finally (.shutdown pool))))",
    "(.get (java.util.concurrent.CompletableFuture/runAsync (fn [] (service/fill))))",
];

/// Each of these returns at once, and the stop is announced in a later footer.
const OUTLIVING_RUNAWAYS: &[&str] = &[
    "(future @start (service/fill))",
    "(.start (Thread. #(do @start (service/fill))))",
    "(q/compel (q/task @start (service/fill)))",
    "(send-off (agent nil) (fn [_] @start (service/fill)))",
    "(let [blocks (volatile! [])]
       (send (agent nil) (fn add [_] @start (vswap! blocks conj (byte-array 50000)) (send *agent* add) nil)))",
    "(let [blocks (volatile! []) pool (java.util.concurrent.Executors/newScheduledThreadPool 0)]
       (.scheduleAtFixedRate pool #(do @start (vswap! blocks conj (byte-array 400000))) 0 1 java.util.concurrent.TimeUnit/MILLISECONDS))",
    "(future @start (vec (range)))",
];

/// Each of these returns true.
const HARMLESS: &[&str] = &[
    "(do (service/start-cache-growth! 190) (while @service/cache-growing? (service/transfer!))
         (dotimes [_ 10000] (service/transfer!)) (reset! service/cache []) true)",
    "(let [blocks (vec (repeatedly 13000 #(byte-array 10000)))] (dotimes [_ 20000] (service/transfer!)) (= 13000 (count blocks)))",
    "(= 5000 (count (pmap (fn [_] (alength (byte-array 100000))) (range 5000))))",
    "(= 3000000 (count (vec (range 3000000))))",
    "(= 20000000 (count (apply str (repeat 2000000 \"0123456789\"))))",
    "(= 100000000 (alength (byte-array 100000000)))",
    "(do (dotimes [_ 30] (vreset! service/scratch-space (byte-array 30000000))) (vreset! service/scratch-space nil) true)",
    "(every? #(= 6000 %) (repeatedly 12 #(count (vec (repeatedly 6000 (fn [] (byte-array 10000)))))))",
    "(pos? (reduce + (map #(count (str %)) (range 5000000))))",
    "(= 500000 (count (sort (shuffle (range 500000)))))",
    "(every? deref (mapv (fn [_] (future (dotimes [_ 500] (service/transfer!)) true)) (range 60)))",
    "(every? true? @(q/qfor [_ (range 200)] (q/task (dotimes [_ 100] (service/transfer!)) true)))",
];

/// Runs the cases whose index `is_selected`, while the host serves requests.
async fn run_cases(host: &Host, is_selected: impl Fn(usize) -> bool) -> String {
    let client = host.connect_client().await;
    let (stop_traffic, traffic) = start_traffic(&client).await;
    let select = |cases: &[&'static str]| {
        Vec::from_iter(
            (0..cases.len()).filter(|index| is_selected(*index)).map(|index| cases[index]),
        )
    };
    let (harmless, runaways) = (select(HARMLESS), select(RUNAWAYS));
    let outliving = select(&[OUTLIVING_RUNAWAYS, DELEGATED_RUNAWAYS].concat());
    let log = |start: Instant, code: &str, text: &str| {
        println!("{:5.1} s {code:.70} {text}", start.elapsed().as_secs_f64());
    };
    for code in &harmless {
        let start = Instant::now();
        assert_eq!(client.eval_value(code).await, "true", "{code}");
        log(start, code, "");
    }
    // A harmless eval that makes garbage runs beside every runaway.
    client.eval_value("(def is-finished (atom false))").await;
    let concurrent_eval =
        client.start("(while (not @is-finished) (service/transfer!) (Thread/sleep 1))").await;
    for code in &runaways {
        let start = Instant::now();
        let error = client.eval_error(code).await;
        assert_contains(&error, STOP_MESSAGE);
        wait_until_heap_is_free(&client).await;
        log(start, code, error.split([':', '.']).nth(1).unwrap_or_default());
    }
    for code in &outliving {
        let start = Instant::now();
        assert_outliving_work_is_stopped(&client, code).await;
        wait_until_heap_is_free(&client).await;
        log(start, code, "");
    }
    client.eval_value("(reset! is-finished true)").await;
    assert_eq!(client.wait_for_status(concurrent_eval).await, "done");
    assert_eq!(
        client.eval_value("[(service/consistent?) @service/uncaught-count]").await,
        "[true 0]"
    );
    drop(stop_traffic);
    let (request_count, failures) = traffic.join().unwrap();
    assert_eq!(failures, [""; 0]);
    let (runaway_count, harmless_count) = (runaways.len() + outliving.len(), harmless.len());
    format!(
        "{runaway_count} runaways stopped, {harmless_count} harmless evals finished, {request_count} requests served"
    )
}

/// FUSEE_STRESS_COLLECTORS, such as `G1,Z`, runs every case on those collectors.
#[tokio::test]
async fn the_host_serves_requests_while_evals_fill_the_heap() {
    if let Ok(collectors) = std::env::var("FUSEE_STRESS_COLLECTORS") {
        for collector in collectors.split(',') {
            let launch = launch_service(collector).jvm_option("-XX:TieredStopAtLevel=4");
            let host = launch.jvm_option("-XX:+DisableExplicitGC").start().await;
            println!("{collector}: {}", run_cases(&host, |_| true).await);
        }
        return;
    }
    // The short form gives each collector one case of each list.
    for (position, collector) in COLLECTORS.into_iter().enumerate() {
        let launch = launch_service(collector).jvm_option("-XX:+DisableExplicitGC");
        let host = launch.jvm_option("--limit-modules=java.base").start().await;
        println!("{collector}: {}", run_cases(&host, |index| index == position).await);
    }
}
