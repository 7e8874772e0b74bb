//! The delimiter scan, held to Clojure's own reader.

use fusee::clojure::delimiters::scan;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::Host;

/// Whether the reader takes all of a text, refuses it for a delimiter, or for some other reason.
const CLASSIFY: &str = r#"
(defn classify [text]
  (try (let [in (clojure.lang.LineNumberingPushbackReader. (java.io.StringReader. text))]
         (while (not (identical? in (read {:eof in :read-cond :allow} in))))
         "ok")
       (catch Exception e
         (let [message (str (ex-message (ex-cause e)))]
           (if (re-find #"^EOF while reading(, starting| string| regex)" message) "unclosed"
               (if (re-find #"^Unmatched delimiter" message) "unmatched" "other"))))))"#;

fn generate_text() -> impl Strategy<Value = String> {
    let pieces = [
        "(", ")", "(", ")", "[", "]", "{}", "#{", "}", "\"", "\"(\"", "\\\"", "\\(", "\\)", "\\\\",
        "\\;", "\\a", "#\"", ";", "#!", "\n", "\r", "\r\n", " ", " ", ",", "a", "a#", "1", "-",
        "+1", ":k", "%", "'", "#_", "#'", "@", "~", "`", "é", "\u{a0}", "\u{2003}", "##Inf",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..9)
        .prop_map(|pieces| pieces.concat())
}

#[tokio::test]
async fn the_scan_agrees_with_the_reader() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let mut runner = TestRunner::deterministic();
    let texts: Vec<String> =
        (0..30_000).map(|_| generate_text().new_tree(&mut runner).unwrap().current()).collect();
    std::fs::write(host.get_directory().join("texts.edn"), json!(texts).to_string()).unwrap();
    client.eval_value(CLASSIFY).await;
    client.eval_value("(spit \"outcomes\" (clojure.string/join \" \" (map classify (read-string (slurp \"texts.edn\")))))").await;
    let outcomes = std::fs::read_to_string(host.get_directory().join("outcomes")).unwrap();

    let (mut accepted, mut refused) = (0, 0);
    for (text, outcome) in texts.iter().zip(outcomes.split(' ')) {
        match outcome {
            "ok" => {
                assert_eq!(scan(text), Ok(()), "{text:?}");
                accepted += 1;
            }
            // A prefix such as `'` with nothing to quote also ends this way, and is no imbalance.
            "unmatched" if text.contains(['\'', '@', '~', '`', '_']) => {}
            "unclosed" | "unmatched" => {
                assert!(scan(text).is_err(), "{text:?}");
                refused += 1;
            }
            _ => {}
        }
    }
    assert!(accepted > 3_000 && refused > 3_000, "{accepted} accepted, {refused} refused");
}

#[tokio::test]
async fn the_scan_accepts_every_source_file_of_clojure() {
    let host = Host::start().await;
    let extract = r#"
        (let [^java.util.jar.JarFile jar (.getJarFile (.openConnection (clojure.java.io/resource "clojure/core.clj")))]
          (doseq [entry (enumeration-seq (.entries jar)) :when (.endsWith (str entry) ".clj")]
            (spit (str (.replace (str entry) \/ \.) ".source") (slurp (.getInputStream jar entry)))))"#;
    host.connect_client().await.eval_value(extract).await;
    let files = std::fs::read_dir(host.get_directory()).unwrap().map(|file| file.unwrap().path());
    let sources: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|found| found == "source")).collect();
    assert!(sources.len() > 40);
    for path in sources {
        assert_eq!(scan(&std::fs::read_to_string(&path).unwrap()), Ok(()), "{}", path.display());
    }
}
