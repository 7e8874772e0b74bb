//! Many calls whose connections are closed at random points, checked against what each client got.
//! FUSEE_TEST_DISCONNECTS sets the number of calls, and FUSEE_TEST_SEED the seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::fixture::{CAPACITY, Fixture, build_pause_code};
use crate::http::Response;
use crate::mcp_client::{LONG_AWAIT_MILLIS, McpClient, REVISIONS, parse_completions};

const CLIENT_COUNT: u64 = 8;

/// What one session sent and got.
#[derive(Default)]
struct ClientLog {
    /// Calls whose request was cut short.
    incomplete: BTreeSet<u64>,
    /// Calls whose eval was seen to have started.
    started: BTreeSet<u64>,
    /// Calls whose value arrived.
    received: BTreeSet<u64>,
    completions: Vec<(u64, String)>,
    /// Tracks the response latency, so that disconnections fall on both sides of it on any machine.
    lag_millis: f64,
}

impl ClientLog {
    fn record(&mut self, call: u64, response: &Response) {
        if response.find_reply().is_some() {
            let metadata = response.get_metadata();
            self.started.insert(call);
            self.completions.extend(parse_completions(&metadata));
            if metadata["status"] != "running" {
                assert_eq!(metadata["value"], format!(":call{call}"), "{metadata:.500}");
                self.received.insert(call);
            }
        }
    }
}

async fn send_and_disconnect(
    fixture: &Fixture,
    owner: &McpClient,
    call: u64,
    rng: &mut StdRng,
    log: &mut ClientLog,
) {
    let caller = McpClient { wants_progress: rng.random(), ..owner.clone() };
    let code = |work: &str| format!("(user/count-run {call}) {work} :call{call}");
    match rng.random_range(0..10) {
        // Within the request.
        0 => {
            let request = caller.build_eval(&code(""));
            drop(request.send_part(rng.random_range(0..request.to_bytes().len())).await);
            log.incomplete.insert(call);
        }
        // With a close or a reset, at some time before the eval can end.
        1 | 2 => {
            let label = format!("held{call}");
            let connection = caller.build_eval(&code(&build_pause_code(&label))).send().await;
            sleep(Duration::from_micros(rng.random_range(0..5_000))).await;
            if rng.random() {
                connection.reset()
            } else {
                drop(connection)
            }
            fixture.resume_eval(&label).await;
        }
        // Within a response that is too large to have been written.
        3 => {
            let mut connection = owner.build_eval(&code("(user/print-large-output)")).send().await;
            connection.read_until("\"result\"").await;
            let socket = connection.find_server_socket();
            connection.reset();
            fixture.wait_until_closed(&socket).await;
            log.started.insert(call);
        }
        // About when the response is due, be that a value or `running`, as JSON or in a stream.
        _ => {
            let due = if rng.random_ratio(1, 12) { 320 } else { rng.random_range(0..10) };
            let wait_millis =
                if rng.random_ratio(1, 4) { rng.random_range(0..=due) } else { LONG_AWAIT_MILLIS };
            let work = format!("(println :working) (Thread/sleep {due})");
            let connection = caller
                .build_tool_call("eval", json!({"code": code(&work), "await": wait_millis}))
                .send()
                .await;
            let lag = log.lag_millis * rng.random_range(0.0..2.0);
            sleep(Duration::from_millis(due) + Duration::from_secs_f64(lag / 1000.0)).await;
            let response = connection.half_close().await;
            log.lag_millis = match response.find_reply() {
                Some(_) => log.lag_millis * 0.6,
                None => log.lag_millis * 1.6 + 1.0,
            };
            log.record(call, &response);
        }
    }
}

fn get_setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[tokio::test]
async fn no_disconnection_cancels_repeats_or_loses_an_eval() {
    let (calls, seed) =
        (get_setting("FUSEE_TEST_DISCONNECTS", 240), get_setting("FUSEE_TEST_SEED", 1));
    let fixture = &Fixture::start().await;
    let run_client = async |client_index: u64| {
        let owner =
            fixture.connect_client(REVISIONS[client_index as usize % REVISIONS.len()]).await;
        let (mut rng, mut log) =
            (StdRng::seed_from_u64(seed * CLIENT_COUNT + client_index), ClientLog::default());
        for call in (client_index..calls).step_by(CLIENT_COUNT as usize) {
            send_and_disconnect(fixture, &owner, call, &mut rng, &mut log).await;
        }
        (owner, log)
    };
    let mut clients = join_all((0..CLIENT_COUNT).map(run_client)).await;
    fixture
        .observer
        .wait_until("(= 1 (count (filter #(= :running (:status %)) (user/list-evals))))")
        .await;
    for (owner, log) in &mut clients {
        // A response carries only so many completions.
        log.completions.extend(owner.run_small_evals(CAPACITY + 2 + calls as usize / 100).await);
    }

    let report = fixture.host.get_directory().join("report.json");
    let kept = r#"(for [{:keys [id code]} (user/list-evals)
                        :let [[_ call] (re-find #"^\(user/count-run (\d+)" code)]
                        :when call]
                    [(parse-long call) id])"#;
    let write = format!(
        "(spit {report:?} (.replace (pr-str [(vec @user/runs) (vec {kept})]) \" \" \",\"))"
    );
    fixture.observer.eval_value(&write).await;
    let report: Value = serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    let [runs, kept] = [0, 1].map(|part| {
        BTreeMap::from_iter(
            serde_json::from_value::<Vec<(u64, u64)>>(report[part].clone()).unwrap(),
        )
    });

    assert!(runs.values().all(|&count| count == 1), "an eval ran twice: {runs:?}");
    for (client_index, (_, log)) in (0..).zip(&mut clients) {
        let own = |call: &u64| call % CLIENT_COUNT == client_index;
        let ran: BTreeSet<u64> = runs.keys().copied().filter(own).collect();
        assert!(ran.is_disjoint(&log.incomplete) && ran.is_superset(&log.started));
        // What is still kept is exactly what did not arrive, and each of those was announced once.
        let protected: BTreeSet<u64> = kept.keys().copied().filter(own).collect();
        assert_eq!(protected, &ran - &log.received, "seed {seed}");
        let mut expected: Vec<_> =
            protected.iter().map(|call| (kept[call], "done".into())).collect();
        expected.sort();
        log.completions.sort();
        assert_eq!(log.completions, expected, "seed {seed}");
    }
    let (ran, protected) = (runs.len(), kept.len());
    println!(
        "seed {seed}: {calls} calls, {ran} ran, {} arrived, {protected} were kept",
        ran - protected
    );
    assert!(0 < protected && protected < ran);
}
