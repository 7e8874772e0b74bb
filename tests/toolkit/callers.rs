use std::process::Command;

use tempfile::TempDir;

use crate::support::{
    Client, Launch, assert_contains, assert_lacks, get_clojure_classpath, get_java_path,
};
use crate::{assert_rejected, assert_value, get_output, get_repository_path, launch_bank};

const CALLERS: &str = "(bank.callers/plain bank.callers/in-closures bank.callers/as-value \
    bank.callers/->Loan bank.rates/price bank.rates/fee bank.callers/reified \
    bank.callers/remembered bank.callers/routes bank.callers/after-a-switch)";

/// `old` keeps the replaced classes from being collected, so they are still there to be found.
const REPLACE: &str = "(def old (mapv class [bank.callers/plain (get-method bank.rates/fee :wire)
                                             (bank.callers/->Loan 1)]))
    (in-ns 'bank.callers)
    (defn plain [x] x)
    (def as-value nil)
    (ns-unmap *ns* 'reified)
    (defrecord Loan [amount])
    (extend-protocol rates/Priced String (price [_] 0))
    (defmethod rates/fee :wire [_] 0)
    (def remembered (memoize identity))
    (defn newcomer [] (rates/rate 1))";

async fn check_callers_before_and_after_replacing(client: &Client) {
    assert_value(client, "(map :sym (__r/usages 'bank.rates/rate))", CALLERS).await;
    let methods = "(keep #(or (:dispatch %) (:method %)) (__r/usages #'bank.rates/rate))";
    assert_value(client, methods, "(price java.lang.String :wire)").await;
    assert_value(
        client,
        "(set (map :file (__r/usages 'bank.rates/rate)))",
        "#{\"bank/callers.clj\"}",
    )
    .await;
    assert_value(
        client,
        "(map :sym (__r/usages 'bank.rates/price))",
        "(bank.callers/only-the-words)",
    )
    .await;

    client.eval_value("(__r/watch! 'bank.rates/rate) (__r/watch! 'bank.callers/plain)").await;
    assert_value(client, "(map :sym (__r/usages 'bank.rates/rate))", CALLERS).await;
    client.eval_value("(__r/unwatch!)").await;

    client.eval_value(REPLACE).await;
    let remaining = "(bank.callers/in-closures bank.callers/routes bank.callers/after-a-switch \
                     bank.callers/newcomer)";
    assert_value(client, "(map :sym (__r/usages 'bank.rates/rate))", remaining).await;
}

#[tokio::test]
async fn callers_are_found_in_code_loaded_from_source() {
    let host = launch_bank().start().await;
    let client = &host.connect_client().await;
    assert_value(
        client,
        "(map :line (__r/usages 'bank.rates/rate))",
        "(6 11 14 19 24 27 32 36 40 45)",
    )
    .await;
    let sources =
        get_output(client, "(run! __r/source (filter :dispatch (__r/usages 'bank.rates/rate)))")
            .await;
    assert_contains(&sources, ";; bank/callers.clj:21\n(extend-protocol rates/Priced\n");
    assert_contains(&sources, ";; bank/callers.clj:26\n(defmethod rates/fee :wire");
    assert_contains(&sources, "not seen: computed names");
    assert_contains(&get_output(client, "(__r/usages 'bank.rates/twice)").await, "this is a macro");
    assert_contains(&get_output(client, "(count (__r/usages 'inc))").await, "inlined");
    assert_rejected(client, "(__r/usages 'bank.rates/rtae)", "Similar names: bank.rates/rate")
        .await;
    assert_lacks(&get_output(client, "(__r/manual)").await, "no source for");
    check_callers_before_and_after_replacing(client).await;

    let registered = "(ns app.registry) (defn target []) (def handlers (atom {}))
                      (ns app.plugin) (swap! app.registry/handlers assoc :on (fn [] (app.registry/target)))
                      (map :sym (__r/usages 'app.registry/target))";
    assert_value(client, registered, "(app.registry/handlers)").await;
    let copied = "(def ctx @app.registry/handlers) (def routes bank.callers/routes) (def handler (:on ctx))
                  (let [callers [(map :sym (__r/usages 'app.registry/target)) (map :sym (__r/usages 'bank.rates/rate))]]
                    (run! #(ns-unmap *ns* %) '[ctx handler])
                    callers)";
    let callers = host.connect_client().await.eval_value(copied).await;
    assert_contains(&callers, "[(app.registry/handlers) (");
    assert_lacks(&callers, "scratch");
    let buried =
        "(swap! app.registry/handlers #(into (list %) (repeatedly 30000 (fn [] (Object.)))))
                  (__r/usages 'app.registry/target)";
    assert_contains(
        &get_output(client, buried).await,
        "first 20000 objects of app.registry/handlers",
    );
}

/// A jar with the fixtures' classes and none of their source.
fn compile(directory: &TempDir, direct_linking: bool) -> std::path::PathBuf {
    let (classes, jar) = (directory.path().join("classes"), directory.path().join("bank.jar"));
    std::fs::create_dir(&classes).unwrap();
    let fixtures = get_repository_path("tests/toolkit/fixtures");
    let script = format!(
        "(binding [*compile-path* {classes:?}, *compiler-options* {{:direct-linking {direct_linking}}}]
           (compile 'bank.callers))
         (-> (java.util.spi.ToolProvider/findFirst \"jar\") .get
             (.run System/out System/err (into-array [\"cf\" {jar:?} \"-C\" {classes:?} \".\"])))"
    );
    let classpath =
        format!("{}:{}:{}", get_clojure_classpath(), fixtures.display(), classes.display());
    let output = Command::new(get_java_path())
        .args(["-XX:TieredStopAtLevel=1", "-cp", &classpath, "clojure.main", "-e", &script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    jar
}

async fn check_a_jar_with_no_source(direct_linking: bool) {
    let directory = TempDir::new().unwrap();
    let jar = compile(&directory, direct_linking);
    let host = Launch::new().classpath(jar).before("(require 'bank.callers)").start().await;
    let client = &host.connect_client().await;
    let through_var =
        "(with-redefs [bank.rates/rate (constantly 0)] (zero? (bank.callers/plain 1)))";
    assert_value(client, through_var, if direct_linking { "false" } else { "true" }).await;

    let reason = "this deployment has no source for it";
    for code in [
        "(__r/source 'bank.rates/rate)",
        "(__r/form 'bank.rates/rate)",
        "(__r/file 'bank.rates)",
        "(__r/reload!)",
    ] {
        assert_rejected(client, code, reason).await;
    }
    assert_contains(
        &get_output(client, "(__r/manual)").await,
        "has no source for 2 of its namespaces",
    );
    assert_value(client, "(map :ns (__r/nses \"bank\"))", "(bank.callers bank.rates)").await;
    assert_value(client, "(:arglists (first (__r/outline 'bank.callers)))", "([x])").await;
    check_callers_before_and_after_replacing(client).await;
}

#[tokio::test]
async fn callers_are_found_in_a_jar_with_no_source() {
    check_a_jar_with_no_source(false).await;
}

#[tokio::test]
async fn callers_are_found_in_a_directly_linked_jar() {
    check_a_jar_with_no_source(true).await;
}
