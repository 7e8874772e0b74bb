use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use crate::project::{commit_files, read_file, replace_in_file, write_file};
use crate::support::{Client, Host, Launch, assert_contains};
use crate::{assert_rejected, assert_value, get_output};

const PRICES: &str = "(ns shop.prices)\r\n;; é😀 total\r\n(def é😀 1) (defn total [x] (+ é😀 (::net x)))\r\n(defmacro twice [x] `(* 2 (total ~x)))\r\n";
const CART: &str = "(ns shop.cart
  (:require [shop.prices :as p :refer [total]]))
(def initial (total {::p/net 1}))
(defn doubled [x]
  (p/twice x))";
const REPORT: &str = "\u{feff}(ns shop.report (:require shop.prices))
(defn show [{:shop.prices/keys [net]}] (shop.prices/total net))";
const FILES: [(&str, &str); 3] =
    [("shop/prices.clj", PRICES), ("shop/cart.clj", CART), ("shop/report.clj", REPORT)];

fn assert_unchanged(host: &Host) {
    FILES.iter().for_each(|(path, text)| assert_eq!(read_file(host, path), *text));
}

async fn rename(client: &Client, old: &str, new: &str) {
    client.eval_value(&format!("(__r/apply-rename! (__r/plan-rename {old} {new}))")).await;
}

#[tokio::test]
async fn usages_and_renames_come_from_source() {
    let launch = FILES.iter().fold(Launch::new(), |launch, (path, text)| launch.file(path, text));
    let host = launch
        .file("broken.clj", "(ns broken)\n(def x")
        .before("(require 'shop.cart)")
        .start()
        .await;
    let client = &host.connect_client().await;
    for (target, expected) in [
        (
            "'shop.prices/total",
            "([shop.cart 2] [shop.cart/initial 3] [shop.prices/twice 4] [shop.report/show 2])",
        ),
        ("'shop.prices/twice", "([shop.cart/doubled 5])"),
        (":shop.prices/net", "([shop.cart/initial 3] [shop.prices/total 3] [shop.report/show 2])"),
        ("'shop.report/show", "()"),
    ] {
        let without_expansion = if target.ends_with("total") {
            "(remove (comp #{'shop.cart/doubled} :sym))"
        } else {
            ""
        };
        assert_value(
            client,
            &format!("(->> (__r/usages {target}) {without_expansion} (map (juxt :sym :line)))"),
            expected,
        )
        .await;
    }
    let sources = get_output(client, "(run! __r/source (__r/usages 'shop.prices/total))").await;
    assert_contains(&sources, "not fully indexed: broken.clj:2:1: ( is never closed");
    assert_contains(&sources, ";; shop/cart.clj:1\n(ns shop.cart");
    assert_contains(&sources, "(defn show");

    let plan = "(def plan (__r/plan-rename 'shop.prices/total 'süm))
                [(count (:edits plan)) (map (juxt :file :line) (:unresolved plan))]";
    assert_value(client, plan, "[5 ([\"shop/prices.clj\" 2] [\"broken.clj\" 2])]").await;
    assert_rejected(client, "(__r/plan-rename 'shop.prices/é😀 'x)", "would capture").await;
    assert_rejected(
        client,
        "(__r/plan-rename 'shop.prices/total 'initial)",
        "would collide in shop.cart",
    )
    .await;
    for (target, new_name, shadows) in [
        ("shop.prices/total", "map", true),
        ("shop.report/show", "map", true),
        ("shop.prices/total", "sum", false),
    ] {
        let remarks = get_output(client, &format!("(__r/plan-rename '{target} '{new_name})")).await;
        assert_eq!(remarks.contains("would shadow clojure.core/"), shadows, "{remarks}");
    }
    assert_rejected(client, "(__r/plan-rename 'clojure.string/join 'glue)", "source directories")
        .await;
    assert_rejected(
        client,
        "(__r/plan-rename 'shop.prices 'clojure.set)",
        "already on the classpath",
    )
    .await;
    assert_rejected(client, "(__r/apply-rename! (:edits plan))", "Expected a plan").await;
    write_file(&host, "shop/report.clj", &format!("{REPORT} "));
    assert_rejected(client, "(__r/apply-rename! plan)", "report.clj has changed since the plan")
        .await;
    write_file(&host, "shop/report.clj", REPORT);
    assert_unchanged(&host);

    let cart = host.get_directory().join("shop/cart.clj");
    fs::set_permissions(&cart, fs::Permissions::from_mode(0o754)).unwrap();
    client.eval_value("(__r/apply-rename! plan)").await;
    assert_eq!(read_file(&host, "shop/prices.clj"), PRICES.replace("total ", "süm "));
    assert_eq!(fs::metadata(cart).unwrap().permissions().mode() & 0o777, 0o754);
    rename(client, ":shop.prices/net", ":gross").await;
    rename(client, "'shop.prices", "'billing.price-list").await;
    let reloaded = "[(:unloaded (__r/reload!)) (shop.cart/doubled {:billing.price-list/gross 2})]";
    assert_value(client, reloaded, "[[shop.prices] 6]").await;
    rename(client, "'billing.price-list", "'shop.prices").await;
    rename(client, ":shop.prices/gross", ":shop.prices/net").await;
    rename(client, "'shop.prices/süm", "'total").await;
    assert_unchanged(&host);

    // The move fails after shop/cart.clj has been replaced, because a file is where a directory must be.
    write_file(&host, "blocked", "");
    assert_rejected(
        client,
        "(__r/apply-rename! (__r/plan-rename 'shop.prices 'blocked.prices))",
        "not applied",
    )
    .await;
    assert_unchanged(&host);
    assert_eq!(fs::read_dir(host.get_directory().join("shop")).unwrap().count(), FILES.len());

    let outside = TempDir::new().unwrap();
    let linked = "(ns linked (:require shop.prices)) (shop.prices/twice {})";
    fs::write(outside.path().join("linked.clj"), linked).unwrap();
    symlink(outside.path().join("linked.clj"), host.get_directory().join("linked.clj")).unwrap();
    symlink(outside.path(), host.get_directory().join("elsewhere")).unwrap();
    let reasons = "(:reason (first (:unresolved (__r/plan-rename 'shop.prices/twice 'double-it))))";
    assert_value(client, reasons, "\"outside the project's source directories\"").await;
    assert_rejected(
        client,
        "(__r/apply-rename! (__r/plan-rename 'shop.cart 'elsewhere.cart))",
        "is outside",
    )
    .await;
    assert_unchanged(&host);
}

/// `(+ 0` marks each position that the test breaks in turn.
const LIBRARY: &str = "(ns calc.core)
(defn plain [] (+ 0 1))
(defn expanded [] (+ 0 2))
(defn at-expansion [] (+ 0 3))
(defmacro both [] `(+ (expanded) ~(at-expansion)))
(defmulti price :kind)
(defprotocol Sized (weigh [x]))
(defn in-record [] (+ 0 4))
(defrecord Box [] Sized (weigh [_] (in-record)))
(def handlers (atom {}))
(defn register! [k f] (swap! handlers assoc k f))
(defn dispatch [k] ((@handlers k)))
(defn in-fixture [] (+ 0 5))
(defn untested [] 6)";
const PLUGIN: &str = "(ns calc.plugin (:require [calc.core :as c]))
(defn in-method [] (+ 0 7))
(defmethod c/price :book [_] (in-method))
(defmethod c/price :pen [_] (+ 0 8))
(extend-protocol c/Sized String (weigh [_] (+ 0 9)))
(defn registered [] (+ 0 10))
(c/register! :key registered)";
const TESTS: &str = "(ns calc.core-test (:require [clojure.test :as t] [calc.core :refer :all] calc.plugin) (:import calc.core.Box))
(t/deftest direct (t/is (= 1 (plain))))
(t/deftest macro (t/is (= 5 (both))))
(t/deftest multimethod (t/is (= [7 8] (map price [{:kind :book} {:kind :pen}]))))
(t/deftest record (t/is (= 4 (weigh (Box.)))))
(t/deftest extension (t/is (= 9 (weigh \"\"))))
(t/deftest registry (t/is (= 10 (dispatch :key))))";
const FIXTURE_TESTS: &str = "(ns calc.fixture-test (:use clojure.test calc.core))
(def ^:dynamic *value*)
(use-fixtures :each #(binding [*value* (in-fixture)] (%)))
(deftest bound (is (= 5 *value*)))";

#[tokio::test]
async fn affected_tests_include_every_test_that_a_change_breaks() {
    let host = Launch::new()
        .file("calc/core.clj", LIBRARY)
        .file("calc/plugin.clj", PLUGIN)
        .file("calc/core_test.clj", TESTS)
        .file("calc/fixture_test.clj", FIXTURE_TESTS)
        .start()
        .await;
    let client = &host.connect_client().await;
    let affected = "(map :sym (__r/find-affected-tests ['calc.core/plain 'calc.core/untested]))";
    assert_value(client, affected, "(calc.core-test/direct)").await;
    assert_value(client, "(:pass (__r/run-tests #\"^calc\"))", "7").await;
    assert_rejected(client, "(__r/list-changed-forms)", "not a git repository").await;
    commit_files(&host);
    assert_rejected(client, "(__r/list-changed-forms \"--output=x\")", "Cannot compare").await;
    assert_value(client, "[(__r/list-changed-forms) (__r/find-affected-tests)]", "[[] []]").await;
    assert_rejected(client, "(__r/run-tests (__r/find-affected-tests))", "no test is affected")
        .await;

    let compare = "(__r/reload!)
                   (let [failing (map :sym (:failures (__r/run-tests #\"^calc\")))]
                     [(some? (seq failing)) (= failing (map :sym (:failures (__r/run-tests (__r/find-affected-tests)))))])";
    for (path, text) in [("calc/core.clj", LIBRARY), ("calc/plugin.clj", PLUGIN)] {
        for (offset, _) in text.match_indices("(+ 0") {
            write_file(&host, path, &format!("{}(- 0{}", &text[..offset], &text[offset + 4..]));
            assert_eq!(client.eval_value(compare).await, "[true true]", "{}", &text[offset..]);
        }
        write_file(&host, path, text);
    }

    replace_in_file(&host, "calc/core.clj", "(defn untested [] 6)", ";; A comment.\n(def added 1)");
    replace_in_file(&host, "calc/core.clj", "(defn plain []", "(defn plain\n  []");
    replace_in_file(&host, "calc/plugin.clj", "0 8", "1 8");
    write_file(&host, "calc/untracked.clj", "(ns calc.untracked)");
    let changes = "([calc.core/untested :removed nil] [calc.core/added :added nil] \
                   [calc.core/price :modified :pen] [calc.untracked :added nil])";
    assert_value(client, "(map (juxt :sym :change :dispatch) (__r/list-changed-forms))", changes)
        .await;
    commit_files(&host);
    assert_value(
        client,
        "(map (juxt :sym :change :dispatch) (__r/list-changed-forms \"HEAD~1\"))",
        changes,
    )
    .await;
}
