//! The text and the data of a failed eval.

use expect_test::expect;

use crate::check_values;
use crate::support::{Host, Launch, assert_contains, assert_lacks};

const APP: &str = "(ns my-app.db)
(defn check! [id]
  (throw (ex-info \"no such user\" {:id id})))
(defn load-user [id]
  (try (check! id)
       (catch Exception e
         (throw (IllegalStateException. \"load failed\" e)))))
(defn forever [n] (inc (forever n)))";

#[tokio::test]
async fn a_failure_shows_the_root_cause_and_only_the_users_frames() {
    let host =
        Launch::new().file("my_app/db.clj", APP).before("(require 'my-app.db)").start().await;
    let client = host.connect_client().await;
    let failure = client.eval_error("(in-ns 'user)\n(my-app.db/load-user 7)").await;
    let without_counts = |text: &str| {
        text.lines().filter(|line| !line.ends_with("frames dropped")).collect::<Vec<_>>().join("\n")
    };
    assert_contains(&failure, " frames dropped");
    expect![[r#"
        clojure.lang.ExceptionInfo: no such user
          data: {:id 7}
        wrapped by java.lang.IllegalStateException: load failed
          at my-app.db/check! (db.clj:3)
          at my-app.db/load-user (db.clj:5)
          at user/fn (fusee-eval-1:2)
        in form 2, which starts at line 2"#]]
    .assert_eq(&without_counts(&failure));
    check_values(&client, &[
        ("(first (__r/trace 1))", "{:sym my-app.db/check!, :file \"db.clj\", :line 3}"),
        ("(dissoc (__r/profile 1) :trace :dropped :via)", "{:class clojure.lang.ExceptionInfo, :message \"no such user\", :data {:id 7}}"),
        ("(.startsWith (__r/failure 1) (__r/render (__r/profile 1)))", "true"),
        ("(identical? (fusee.task/get-ex (__r/res 1)) (try @(__r/res 1) (catch Exception e e)))", "true"),
    ])
    .await;

    let rethrown = client.eval("@(fusee.task/task (my-app.db/check! 1))").await;
    assert_contains(&rethrown.text, "— rethrown on another thread, by deref —");
    assert_lacks(&rethrown.text, "fusee.");
    assert_eq!(
        client.eval_value(&format!("(keep :from (__r/trace {}))", rethrown.get_id())).await,
        "(\"deref\")"
    );
    assert_contains(
        &client.eval_error("@(future (my-app.db/check! 1))").await,
        "by java.util.concurrent.ExecutionException —",
    );

    let overflow = client.eval_error("(my-app.db/forever 1)").await;
    assert!(overflow.lines().count() < 10 && overflow.contains("more times"), "{overflow}");
    assert!(
        client.eval_error("(throw (ex-info (.repeat \"m\" 99999) {:all (range)}))").await.len()
            < 6_000
    );
    for data in ["(sorted-map 1 2)", "{:a (map #(assert (pos? %)) [0])}"] {
        assert_contains(
            &client.eval_error(&format!("(throw (ex-info \"real\" {data}))")).await,
            "ExceptionInfo: real",
        );
    }
    for typo in ["(my-app.db/lod-user 1)", "(nope/f)", "(require 'my-app.bd)", "(let [x] x)"] {
        let failure = client.eval_error(typo).await;
        assert!(failure.lines().count() <= 8 && !failure.contains("at fusee."), "{failure}");
    }
    assert_contains(
        &client.eval_error("(__r/failure 2)").await,
        "Eval 2 has no failure: it is done",
    );
}

#[tokio::test]
async fn a_stop_while_a_failure_is_rendered_damages_nothing() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let stopped_in_compiler = "(def kept 1)
        (vreset! @#'fusee.impl.exceptions/base-frames nil)
        (with-redefs [eval (fn [_] (pop-thread-bindings) (throw (Error.)))]
          (let [frame (clojure.lang.Var/getThreadBindingFrame)]
            (try (__r/trace (Exception.))
                 (catch Error _ :stopped)
                 (finally (clojure.lang.Var/resetThreadBindingFrame frame)))))";
    assert_eq!(client.eval_value(stopped_in_compiler).await, ":stopped");
    assert_eq!(client.eval_value("kept").await, "1");
    assert_contains(&client.eval_error("(/ 1 0)").await, "Divide by zero");
}
