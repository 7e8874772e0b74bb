use crate::support::{assert_contains, resolve_maven_jars};
use crate::{assert_rejected, assert_value, get_output, launch_bank};

const LEDGER: &str = r#"(ns books.ledger "Keeps the books.")
(defn zebra "Reaches for the balance. More words." [account] account)
(defn- balance-of [account] account)
(def balance (atom [1 2 3]))
(def by-number (sorted-map 1 :one))
(defmacro audit [& body] body)
(load "ledger_more")
"#;

#[tokio::test]
async fn namespaces_vars_and_members_are_found() {
    // In Turkish, the lower case of I is not i.
    let host = launch_bank()
        .jvm_option("-Duser.language=tr")
        .classpath(&resolve_maven_jars("org.clojure:tools.namespace:1.5.1")[0])
        .file("books/ledger.clj", LEDGER)
        .file("books/ledger_more.clj", "(in-ns 'books.ledger)\n(defn added-later [])")
        .file(
            "books/old_style.cljc",
            "(ns books.old_style)\n(assert false)\n(defn- hidden \"Doc.\" [])",
        )
        .before("(require 'books.ledger '[books.old_style :as-alias old]) (defrecord Invoice [id])")
        .start()
        .await;
    let client = &host.connect_client().await;

    let books = "[{:ns books.ledger, :loaded true} {:ns books.old_style, :loaded false}]";
    for pattern in ["\"books\"", "'BOOKS", "#\"^books\\.\"", "\"books.*\"", ":books"] {
        assert_value(client, &format!("(__r/nses {pattern})"), books).await;
    }
    assert_value(
        client,
        "(__r/nses \"clojure.tools.namespace.track\")",
        "[{:ns clojure.tools.namespace.track, :loaded false}]",
    )
    .await;
    assert_value(client, "(__r/nses \"clojure.core-print\")", "[]").await;
    assert_value(client, "(:ns (first (__r/nses)))", "bank.callers").await;
    assert_contains(
        &get_output(client, "(__r/nses \"books.legder\")").await,
        "Similar names: books.ledger",
    );

    let ranked = "(books.ledger/balance books.ledger/balance-of books.ledger/zebra)";
    assert_value(client, "(map :sym (__r/vars \"books/balance\"))", ranked).await;
    assert_value(client, "(take 3 (map :sym (__r/vars 'balance)))", ranked).await;
    assert_value(client, "(map :sym (__r/vars #\"^books.*/z\"))", "(books.ledger/zebra)").await;
    assert_value(client, "(require '[books.ledger :as l]) (count (__r/vars \"l/\"))", "6").await;
    assert_value(client, "(:sym (first (__r/vars \"*out*\")))", "clojure.core/*out*").await;
    assert_value(
        client,
        "(__r/vars \"ZEB*A\")",
        "[{:sym books.ledger/zebra, :kind :function, :arglists ([account]), \
         :doc \"Reaches for the balance.\", :file \"books/ledger.clj\", :line 2}]",
    )
    .await;
    assert_contains(
        &get_output(client, "(__r/vars \"zebar\")").await,
        "Similar names: books.ledger/zebra",
    );
    assert_rejected(client, "(__r/vars nil)", "but got nil").await;
    for pattern in ["user/Invoice", "user/INVOICE", "USER/invoice"] {
        let code = format!("(map :sym (__r/vars {pattern:?}))");
        assert_value(client, &code, "(user/->Invoice user/map->Invoice)").await;
    }
    assert_value(
        client,
        "(def ärende 1) (map (comp name :sym) (__r/vars \"ÄRENDE\"))",
        "(\"ärende\")",
    )
    .await;

    assert_value(client, "(map :state (__r/threads \"Finalizer\"))", "(:waiting)").await;

    // The search index follows a new var, and a change of metadata alone.
    for (change, count) in [
        ("nil", "0"),
        ("(alter-meta! #'books.ledger/audit assoc :doc \"Quarterly.\")", "1"),
        ("(intern 'books.ledger 'quarterly)", "2"),
        ("(ns-unmap 'books.ledger 'quarterly)", "1"),
    ] {
        assert_value(client, &format!("{change} (count (__r/vars \"quarterly\"))"), count).await;
    }

    // A long list names every hit, and the first one is complete.
    let define = "(dotimes [n 240] (intern (create-ns 'settings.all) (with-meta (symbol (str \"config-\" n))
                    {:doc \"Returns one part of the settings.\" :arglists '([] [system]) :file \"settings/all.clj\" :line n}) inc))";
    client.eval_value(define).await;
    let hits = client.eval_value("(__r/vars \"settings.all/config\")").await;
    assert_eq!(hits.matches("{:sym settings.all/config-").count(), 240, "{hits}");
    assert_contains(&hits, ":arglists ([] [system]), :doc \"Returns one part of the settings.\", ");
    assert_contains(&hits, ":file \"settings/all.clj\", :line 0}");

    assert_value(
        client,
        "(map (juxt (comp name :sym) :kind :private :count) (__r/outline 'books.ledger))",
        "([\"zebra\" :function nil nil] [\"balance-of\" :function true nil] [\"balance\" :atom nil 3] \
         [\"by-number\" :value nil 1] [\"audit\" :macro nil nil] [\"added-later\" :function nil nil])",
    )
    .await;
    assert_value(
        client,
        "(map (juxt :kind :line) (__r/outline \"bank.rates\"))",
        "([:function 3] [:protocol 6] [:protocol-method 6] [:multimethod 9] [:macro 11])",
    )
    .await;
    assert_value(client, "(count (__r/outline \"src/books/ledger.clj\"))", "6").await;
    let remote = "(def remote (reify clojure.lang.IPersistentCollection clojure.lang.Counted (count [_] 7)))
                  (map (juxt :kind :count) (filter (comp #{\"remote\"} name :sym) (__r/outline *ns*)))";
    assert_value(client, remote, "([:value nil])").await;
    // Loading this namespace would fail.
    assert_value(
        client,
        "(__r/outline (last (__r/nses \"books\")))",
        "[{:sym books.old_style/hidden, :kind :function, :doc \"Doc.\", \
         :file \"books/old_style.cljc\", :line 3, :private true}]",
    )
    .await;
    assert_rejected(client, "(__r/outline 'books.legder)", "Similar names: books.ledger").await;
    assert_rejected(client, "(__r/outline 'ledger)", "Similar names: books.ledger").await;

    // Directory listings are cached, and follow changes and symbolic links.
    let directory = host.get_directory().join("books");
    let long_ago = std::time::SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000);
    std::os::unix::fs::symlink(host.get_directory(), directory.join("cycle")).unwrap();
    std::fs::File::open(&directory).unwrap().set_modified(long_ago).unwrap();
    assert_value(client, "(__r/nses \"books\")", books).await;
    for (name, count) in [("added", "3"), ("another", "4")] {
        std::fs::write(directory.join(format!("{name}.clj")), format!("(ns books.{name})"))
            .unwrap();
        assert_value(client, "(count (__r/nses \"books\"))", count).await;
    }

    let from_string =
        "({:name fromString, :kind :method, :params [String], :type java.util.UUID, :static true})";
    for class in ["java.util.UUID", "'java.util.UUID", "\"UUID\"", "(random-uuid)"] {
        let code = format!("(filter (comp #{{'fromString 'wait}} :name) (__r/members {class}))");
        assert_value(client, &code, from_string).await;
    }
    assert_value(
        client,
        "(map :name (filter (comp #{:field} :kind) (__r/members 'Loan)))",
        "(amount)",
    )
    .await;
    assert_rejected(client, "(__r/members 'java.util.HashMpa)", "java.util.HashMap").await;
}
