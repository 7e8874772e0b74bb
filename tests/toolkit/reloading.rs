use std::fs;

use crate::project::{is_long_run, replace_in_file, write_file};
use crate::support::{Client, Host, Launch, assert_contains, assert_lacks, resolve_maven_jars};
use crate::{assert_value, get_output};

const COUNT_LOAD: &str = "(swap! user/loads conj (ns-name *ns*))";

fn format_base(body: &str) -> String {
    format!("(ns app.base) {COUNT_LOAD} {body}")
}

/// `app.apex` requires `app.middle`, which requires `app.base`.
fn create_launch() -> Launch {
    Launch::new()
        .file("src/app/base.clj", &format_base("(def rate 1) (defn gone [])"))
        .file(
            "src/app/middle.clj",
            &format!(
                "(ns app.middle (:require [app [base :as b]])) {COUNT_LOAD} (def rate b/rate)"
            ),
        )
        .file(
            "src/app/apex.clj",
            &format!("(ns app.apex (:use app.middle)) {COUNT_LOAD} (def seen rate)"),
        )
        .file("src/app/aside.clj", &format!("(ns app.aside) {COUNT_LOAD} (defn kept [] :file)"))
        .classpath("src")
        .before("(def loads (atom [])) (require 'app.apex 'app.aside)")
}

/// tools.namespace compares modification times in milliseconds, and the kernel's clock is coarser.
async fn edit_base(host: &Host, client: &Client, body: &str) {
    client.eval_value("(reset! user/loads []) (Thread/sleep 2)").await;
    write_file(host, "src/app/base.clj", &format_base(body));
    let file = fs::File::open(host.get_directory().join("src/app/base.clj")).unwrap();
    file.set_modified(std::time::SystemTime::now()).unwrap();
}

async fn check_reloading(host: &Host, client: &Client, via: &str) {
    assert_value(client, "(__r/reload!)", &format!("{{:reloaded [], :overwrote [], :via {via}}}"))
        .await;
    client
        .eval_value("(intern 'app.aside 'kept (fn [] :patch)) (alter-var-root #'app.middle/rate (constantly (fn [])))
                (binding [*ns* (the-ns 'app.base)] (eval '(def rate :patch)))")
        .await;
    edit_base(host, client, "(def rate 2)").await;
    let order = "[app.base app.middle app.apex]";
    let outcome =
        "((juxt :reloaded (comp sort (partial map :sym) :overwrote) :removed :via) (__r/reload!))";
    assert_value(
        client,
        outcome,
        &format!("[{order} (app.base/rate app.middle/rate) [app.base/gone] {via}]"),
    )
    .await;
    let state = "[@user/loads app.apex/seen (app.aside/kept) (resolve 'app.base/gone)]";
    assert_value(client, state, &format!("[{order} 2 :patch nil]")).await;

    edit_base(host, client, "(def rate misspelt)").await;
    let error = client.eval_error("(__r/reload!)").await;
    assert_contains(&error, "Unable to resolve symbol: misspelt");
    assert_contains(&error, "Reloading stopped at app.base");
    assert_contains(&error, &format!(":pending {order}"));
    assert_eq!(error.contains(":unloaded [app.apex"), via == ":tools.namespace", "{error}");

    // Concurrent calls run one at a time, so the second finds nothing to do.
    edit_base(host, client, "(Thread/sleep 50) (def rate 3)").await;
    assert_value(
        client,
        "(sort (map (comp count :reloaded) @(qfor [_ [1 2]] (task (__r/reload!)))))",
        "(0 3)",
    )
    .await;
    assert_value(client, "[@user/loads app.apex/seen]", &format!("[{order} 3]")).await;
}

#[tokio::test]
async fn changed_files_load_in_order_with_no_reloader_and_through_clj_reload() {
    let host =
        create_launch().file("clj_reload/core.clj", include_str!("clj_reload.clj")).start().await;
    let client = &host.connect_client().await;
    check_reloading(&host, client, ":require").await;

    assert_value(
        client,
        "(map (juxt :kind :sym) (:differences (__r/reload!)))",
        "([:not-in-source app.aside/kept])",
    )
    .await;
    client.eval_value("(require 'app.aside :reload)").await;

    // clj-reload does not see an edit that precedes its own loading.
    edit_base(&host, client, "(def rate 4)").await;
    client.eval_value("(require 'clj-reload.core)").await;
    let outcome = "((juxt :reloaded #(map :sym (filter (comp #{:not-reloaded} :kind) (:differences %))) :via) (__r/reload!))";
    assert_value(client, outcome, "[[] (app.base app.middle app.apex) :clj-reload]").await;
    edit_base(&host, client, "(def rate 5)").await;
    assert_value(client, outcome, "[[app.base app.middle app.apex] () :clj-reload]").await;
    assert_value(client, outcome, "[[] () :clj-reload]").await;

    write_file(&host, "src/app/draft.clj", "(ns app.draft)\n(defn unclosed [");
    assert_contains(&client.eval_error("(__r/reload!)").await, "cannot read app/draft.clj:2:16");
    fs::remove_file(host.get_directory().join("src/app/draft.clj")).unwrap();

    edit_base(&host, client, "(def rate misspelt)").await;
    let error = client.eval_error("(__r/reload!)").await;
    assert_contains(&error, ":pending [app.base app.middle app.apex]");
    assert_contains(&error, ":unloaded [app.apex");
}

#[tokio::test]
async fn tools_namespace_is_used_once_the_host_has_refreshed() {
    let host = (resolve_maven_jars("org.clojure:tools.namespace:1.5.1").into_iter())
        .fold(create_launch(), Launch::classpath)
        .file("src/app/script.clj", &format!("(ns app.script) {COUNT_LOAD}"))
        .before(
            "(require '[clojure.tools.namespace.repl :as repl]) (repl/set-refresh-dirs \"src\")",
        )
        .start()
        .await;
    let client = &host.connect_client().await;
    client.eval_value("(clojure.tools.namespace.repl/scan)").await;
    edit_base(&host, client, "(def rate 1) (defn gone []) ; edited").await;
    assert_contains(&get_output(client, "(__r/reload!)").await, "has not refreshed yet");
    assert_value(
        client,
        "[@user/loads (find-ns 'app.script)]",
        "[[app.base app.middle app.apex] nil]",
    )
    .await;

    assert_value(client, "(clojure.tools.namespace.repl/refresh)", ":ok").await;
    client.eval_value("(require '[app.base :as base])").await;
    check_reloading(&host, client, ":tools.namespace").await;
    assert_value(client, "base/rate", "3").await;

    edit_base(&host, client, "(def rate 6)").await;
    let in_edited_namespace = "(clojure.tools.namespace.repl/scan) (in-ns 'app.base)
                               (assert (= :tools.namespace (:via (__r/reload!)))) (defn added [] 1)";
    client.eval_value(in_edited_namespace).await;
    assert_value(client, "[(app.base/added) app.base/rate]", "[1 6]").await;
}

/// One JVM, in which each scenario has namespaces of its own.
struct Scenario<'host> {
    host: &'host Host,
    client: &'host Client,
}

impl Scenario<'_> {
    /// Writes each text to the file that its `ns` form names, and requires it.
    async fn load(&self, texts: &[&str]) {
        let get_name = |text: &str| text.split([' ', ')']).nth(1).unwrap().to_owned();
        for text in texts {
            write_file(self.host, &format!("{}.clj", get_name(text).replace('.', "/")), text);
        }
        let names: Vec<_> = texts.iter().map(|text| format!("'{}", get_name(text))).collect();
        self.client.eval_value(&format!("(require {})", names.join(" "))).await;
    }

    fn edit(&self, path: &str, old: &str, new: &str) {
        replace_in_file(self.host, path, old, new);
    }

    async fn check_reload(&self, code: &str, expected: &str) {
        assert_value(self.client, &format!("(let [result (__r/reload!)] {code})"), expected).await;
    }

    async fn check_differences(&self, expected: &str) {
        self.check_reload("(sort (map (juxt :kind :sym) (:differences result)))", expected).await;
    }

    async fn check_failure(&self, expected: &[&str]) {
        let error = self.client.eval_error("(__r/reload!)").await;
        expected.iter().for_each(|text| assert_contains(&error, text));
    }

    async fn check_removed_and_moved_definitions(&self) {
        self.load(&[
            "(ns rm.sum) (defn total [] 1)",
            "(ns rm.caller (:require [rm.sum :as s]))\n(defn report [] (s/total))",
        ])
        .await;
        write_file(
            self.host,
            "rm/unloaded.clj",
            "(ns rm.unloaded (:use rm.sum)) (defn later [] (total))",
        );
        self.edit("rm/sum.clj", "total", "sum");
        self.check_failure(&[
            "Reloading stopped at rm.caller",
            "rm/caller.clj",
            "s/total",
            "rm.unloaded/later",
        ])
        .await;
        assert_value(self.client, "(rm.caller/report)", "1").await;
        self.edit("rm/caller.clj", "s/total", "s/sum");
        self.check_reload("(:reloaded result)", "[rm.caller]").await;

        self.load(&["(ns rm.same) (defn helper [] 1) (defn run [] (helper))"]).await;
        self.edit("rm/same.clj", "(defn helper [] 1)", "");
        self.check_failure(&["Unable to resolve symbol: helper"]).await;
        self.edit(
            "rm/same.clj",
            "(defn run [] (helper))",
            "(defn helper [] 2) (defn run [] (helper))",
        );
        self.check_reload("(rm.same/run)", "2").await;
        write_file(
            self.host,
            "rm/same.clj",
            "(ns rm.same) (defn run [] (helper)) (defn helper [] 2)",
        );
        self.check_differences("([:used-before-definition rm.same/helper])").await;

        self.load(&["(ns rm.declared) (def kept inc) (defn gone []) (declare kept gone)"]).await;
        self.edit("rm/declared.clj", "(defn gone [])", "");
        self.check_reload("[(:removed result) (rm.declared/kept 1)]", "[[rm.declared/gone] 2]")
            .await;

        self.load(&["(ns mv.to)", "(ns mv.from (:refer-clojure :exclude [inc])) (defn f [] :old) (defn inc [_] 0) (defn g [] [(f) (inc 1)])"]).await;
        write_file(self.host, "mv/to.clj", "(ns mv.to) (defn f [] :new)");
        write_file(
            self.host,
            "mv/from.clj",
            "(ns mv.from (:require [mv.to :refer [f]])) (defn g [] [(f) (inc 1)])",
        );
        self.check_reload("(mv.from/g)", "[:new 2]").await;
        write_file(
            self.host,
            "mv/from.clj",
            "(ns mv.from) (defn f [] :back) (defn g [] [(f) (mv.to/f)])",
        );
        self.check_reload(
            "[(mv.from/g) (map :kind (:differences result))]",
            "[[:back :new] (:missing-require)]",
        )
        .await;
    }

    async fn check_aliases_and_methods(&self) {
        self.load(&["(ns al.user (:require [clojure.string :as x]) (:import java.util.Date)) (defn f [] [`x/a `Date])"]).await;
        self.edit(
            "al/user.clj",
            "clojure.string :as x]) (:import java.util.Date",
            "clojure.set :as x]) (:import java.sql.Date",
        );
        self.check_reload("(al.user/f)", "[clojure.set/a java.sql.Date]").await;

        self.load(&[
            "(ns mm.shape) (defmulti area :kind) (defmethod area :default [_] :none) (defprotocol Named (title [x]))",
            "(ns mm.square (:require [mm.shape :as s])) (defmethod s/area :square [_] 4) (extend-protocol s/Named Long (title [_] 1))",
        ])
        .await;
        self.client
            .eval_value("(def held mm.shape/area) (defmethod mm.shape/area :patch [_] 9)")
            .await;
        self.edit("mm/shape.clj", ":kind", ":type");
        self.check_reload(
            "(map held [{:type :square} {:kind :square} {:type :patch}])",
            "(4 :none 9)",
        )
        .await;
        write_file(self.host, "mm/square.clj", "(ns mm.square)");
        let state = "[(sort-by str (map :dispatch (:removed result))) (held {:type :square}) (satisfies? mm.shape/Named 1)]";
        self.check_reload(state, "[(:square java.lang.Long) :none false]").await;
        self.check_differences("([:not-in-source mm.shape/area])").await;
        self.client.eval_value("(remove-method held :patch)").await;
    }

    async fn check_what_counts_as_changed(&self) {
        let text = "(ns ch.state) (def counter (atom 0)) (defn init! [] (def connection :open))";
        self.load(&[text]).await;
        self.client.eval_value("(swap! ch.state/counter inc) (ch.state/init!)").await;
        self.check_reload("[(:reloaded result) @ch.state/counter]", "[[] 1]").await;
        write_file(self.host, "ch/state.clj", text);
        self.check_reload("(:reloaded result)", "[]").await;
        self.edit("ch/state.clj", "(atom 0)", "(atom 5)");
        self.client.eval_value("(load-file \"ch/state.clj\")").await;
        self.check_reload("(:reloaded result)", "[]").await;
        self.edit("ch/state.clj", "(atom 5)", "(atom 6)");
        self.check_reload("[@ch.state/counter (some? (resolve 'ch.state/connection))]", "[6 true]")
            .await;

        write_file(self.host, "ld/part.clj", "(in-ns 'ld.main) (reset! seen 1)");
        write_file(self.host, "dev.scripts/extra.clj", "(def extra 1)");
        self.load(&[
            "(ns ld.base) (defmacro value [] 1)",
            "(ns ld.main) (def seen (atom 0)) (doseq [path [\"part\"]] (load path)) (load-file \"dev.scripts/extra.clj\")",
            "(ns ld.late) (require '[ld.base :as b]) (def v (b/value))",
            "(ns ld.computed) (require [(symbol \"ld.base\") :as 'b]) (def v (b/value))",
        ])
        .await;
        self.edit("ld/part.clj", "1", "2");
        self.check_reload("[(:reloaded result) @ld.main/seen]", "[[ld.main] 2]").await;
        self.edit("dev.scripts/extra.clj", "1", "2");
        self.edit("ld/base.clj", "1", "2");
        self.check_reload("[ld.main/extra ld.late/v ld.computed/v]", "[2 2 2]").await;
    }

    async fn check_surviving_state(&self) {
        self.load(&[
            "(ns st.api) (defprotocol Store (fetch [s])) (defn handle [] 1)",
            "(ns st.system (:require [st.api :as api])) (defrecord Memory [] api/Store (fetch [_] 1))
             (defonce store {:main (->Memory)}) (defonce server (partial api/handle)) (defonce limit 1) (derive ::a ::b)",
        ])
        .await;
        self.edit("st/api.clj", "(fetch [s])", "(fetch [s] \"Documented.\")");
        self.check_differences("([:stale-instance st.system/store])").await;
        assert_contains(
            &self.client.eval_error("(st.api/fetch (:main st.system/store))").await,
            "No implementation",
        );
        self.client.eval_value("(alter-var-root #'st.system/store empty) (binding [*ns* (the-ns 'st.api)] (eval '(def unsaved)))").await;
        self.edit("st/api.clj", "[] 1", "[] 2");
        self.edit("st/system.clj", "limit 1) (derive ::a ::b)", "limit 2)");
        self.check_differences(
            "([:changed-defonce st.system/limit] [:not-in-source st.api/unsaved] \
             [:removed-side-effect st.system] [:stale-function st.system/server])",
        )
        .await;
    }

    async fn check_projects_that_cannot_start(&self) {
        self.load(&["(ns cy.a) (def loads (atom 0))", "(ns cy.b (:require cy.a))"]).await;
        self.client.eval_value("(swap! cy.a/loads inc)").await;
        self.edit("cy/a.clj", "(ns cy.a)", "(ns cy.a (:require cy.b))");
        self.check_failure(&["cycle, cy.", "cy.a -> cy.b"]).await;
        self.edit("cy/a.clj", "(:require cy.b))", ")\n{:a}");
        self.check_failure(&["syntax error at cy/a.clj:2:1"]).await;
        assert_value(self.client, "@cy.a/loads", "1").await;
        fs::remove_file(self.host.get_directory().join("cy/a.clj")).unwrap();
        self.check_failure(&[
            "Reloading stopped at cy.b",
            "Could not locate cy/a",
            ":unloaded [cy.a]",
        ])
        .await;
        self.edit("cy/b.clj", " (:require cy.a)", "");
        self.check_reload("(:reloaded result)", "[cy.b]").await;
    }
}

#[tokio::test]
async fn a_reload_matches_a_fresh_load_or_names_the_difference() {
    let host = Host::start().await;
    let client = &host.connect_client().await;
    let scenario = Scenario { host: &host, client };
    scenario.check_removed_and_moved_definitions().await;
    scenario.check_aliases_and_methods().await;
    scenario.check_what_counts_as_changed().await;
    scenario.check_surviving_state().await;
    scenario.check_projects_that_cannot_start().await;
    assert_lacks(&host.read_stderr(), "REJECTED");
}

#[tokio::test]
async fn random_edits_reload_as_a_fresh_load_would() {
    let host = Host::start().await;
    let client = &host.connect_client().await;
    client.eval_value(include_str!("random_edits.clj")).await;
    let (seed_count, edit_count) = if is_long_run() { (5, 60) } else { (1, 20) };
    for seed in 0..seed_count {
        let outcomes =
            client.eval_value(&format!("(check-random-edits {seed} {edit_count})")).await;
        println!("seed {seed}: {outcomes}");
        assert_contains(&outcomes, ":agreed");
        assert_contains(&outcomes, ":named");
    }
}

#[tokio::test]
async fn a_file_is_reloaded_if_an_editor_has_loaded_a_text_that_it_no_longer_has() {
    let host = create_launch().start().await;
    let client = host.connect_client().await;
    assert_value(&client, "(:reloaded (__r/reload!))", "[]").await;
    replace_in_file(&host, "src/app/aside.clj", ":file", ":edited");
    let load = "(with-open [reader (clojure.java.io/reader \"src/app/aside.clj\")]
                  (Compiler/load reader \"app/aside.clj\" \"aside.clj\"))";
    assert_value(&client, &format!("{load} (app.aside/kept)"), ":edited").await;
    replace_in_file(&host, "src/app/aside.clj", ":edited", ":file");
    assert_value(&client, "[(:reloaded (__r/reload!)) (app.aside/kept)]", "[[app.aside] :file]")
        .await;

    // Saving the same text is no change, even if a revert then restores a var of the file.
    replace_in_file(&host, "src/app/aside.clj", ":file", ":file");
    let patch = "(binding [*ns* (the-ns 'app.aside)] (eval '(defn kept [] :patch)))";
    assert_value(&client, &format!("{patch} (__r/revert-changes!)"), "[app.aside/kept]").await;
    assert_value(&client, "(:reloaded (__r/reload!))", "[]").await;
}
