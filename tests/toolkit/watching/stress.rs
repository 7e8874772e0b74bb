//! FUSEE_TEST_LONG=1 selects the long forms: every function and class, and 1,000 cycles.

use super::Expected::Value;
use super::{check_cases, connect, launch_depot};
use crate::support::resolve_maven_jars;

fn select_by_run_length<T>(short_form: T, long_form: T) -> T {
    if std::env::var_os("FUSEE_TEST_LONG").is_some() { long_form } else { short_form }
}

#[tokio::test]
async fn core_and_a_library_are_watched_with_unchanged_results() {
    let jars = resolve_maven_jars("com.google.code.gson:gson:2.15.0");
    let gson = jars.iter().find(|jar| jar.ends_with("gson-2.15.0.jar")).unwrap();
    let host = jars.iter().fold(launch_depot(), |launch, jar| launch.classpath(jar)).start().await;
    let client = &connect(&host).await;
    client.eval_value(include_str!("stress.clj")).await;
    let step = select_by_run_length(20, 1);
    for sweep in [format!("(sweep-core {step})"), format!("(sweep-library {gson:?} {step})")] {
        println!("{sweep}: {}", client.eval_value(&format!("(def outcome {sweep}) outcome")).await);
        check_cases(
            client,
            &[("[(:problems outcome) (< 20 (:watched outcome))]", Value("[[] true]"))],
        )
        .await;
    }
}

#[tokio::test]
async fn cycles_of_watch_patch_and_revert_fail_no_request_and_leave_nothing() {
    // Clojure caches each class softly, and this makes a collection clear that cache.
    let host = launch_depot().jvm_option("-XX:SoftRefLRUPolicyMSPerMB=0").start().await;
    let client = &connect(&host).await;
    client.eval_value(include_str!("stress.clj")).await;
    let mut used_bytes = Vec::new();
    for _ in 0..select_by_run_length(2, 10) {
        client
            .eval_value(&format!("(dotimes [_ {}] (run-cycle))", select_by_run_length(10, 100)))
            .await;
        used_bytes.push(
            client.eval_value("(get-used-memory) (get-used-memory)").await.parse::<i64>().unwrap(),
        );
    }
    println!("bytes in use after each round: {used_bytes:?}");
    assert!(used_bytes.last().unwrap() - used_bytes[0] < 2 << 20, "{used_bytes:?}");
    let outcome = "[(:failures @web/traffic)
                    (remove #{80 90} (mapcat identity (filter set? (keys (:responses @web/traffic)))))
                    (count-hook-calls #(web/handle 100))
                    (__r/list-changes)]";
    check_cases(client, &[(outcome, Value("[0 () 0 []]"))]).await;
}
