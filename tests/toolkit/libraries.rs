//! The source index and renaming, on the source of real libraries.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::assert_value;
use crate::project::is_long_run;
use crate::support::{Launch, get_clojure_classpath, get_java_path, resolve_maven_jars};

/// Each artifact, a pattern for its namespaces, and a namespace and a keyword to rename.
const LIBRARIES: [[&str; 4]; 3] = [
    [
        "tools.namespace:1.5.1",
        r"^clojure\.tools\.namespace\.(dependency|dir|file|find|parse|reload|repl|track)$",
        "clojure.tools.namespace.track",
        ":clojure.tools.namespace.track/load",
    ],
    [
        "test.check:1.1.3",
        r"^clojure\.test\.check(?!.*(cljs|longs|doubles))",
        "clojure.test.check.rose-tree",
        ":clojure.test.check.clojure-test/trial",
    ],
    [
        "core.match:1.1.1",
        r"^clojure\.core\.match($|\.(protocols|array|regex|java|date|binary))",
        "clojure.core.match.protocols",
        ":clojure.core.match/vector",
    ],
];

fn read_tree(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => read_tree(&path),
        false => BTreeMap::from([(path.clone(), fs::read(path).unwrap())]),
    };
    paths.flat_map(read).collect()
}

async fn check_library([artifact, pattern, namespace, keyword]: [&str; 4]) {
    let mut classpath = resolve_maven_jars(&format!("org.clojure:{artifact}"));
    let source = TempDir::new().unwrap();
    let jar = std::mem::replace(&mut classpath[0], source.path().to_owned());
    zip::ZipArchive::new(File::open(jar).unwrap()).unwrap().extract(&source).unwrap();
    let original = read_tree(source.path());
    let host = classpath.iter().fold(Launch::new(), Launch::classpath).start().await;
    let client = &host.connect_client().await;
    client.eval_value(include_str!("libraries.clj")).await;
    client.eval_value(&format!("(def namespaces (map :ns (__r/nses #\"{pattern}\")))")).await;
    assert_value(client, "(compare-index-with-vars namespaces)", "{}").await;

    let renames = format!("(def renames (choose-renames namespaces 20 '{namespace} {keyword}))");
    client.eval_value(&renames).await;
    assert_value(client, "(run! rename! renames) (count renames)", "22").await;
    assert_ne!(read_tree(source.path()), original);
    let names = client
        .eval_value(&format!("(replace '{{{namespace} {namespace}-renamed}} namespaces)"))
        .await;
    let output = Command::new(get_java_path())
        .args(["-XX:TieredStopAtLevel=1", "-cp"])
        .arg(format!(
            "{}:{}",
            std::env::join_paths(&classpath).unwrap().display(),
            get_clojure_classpath()
        ))
        .args(["clojure.main", "-e", &format!("(apply require '{names})")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    client.eval_value("(run! (comp rename! reverse) (reverse renames))").await;
    assert!(read_tree(source.path()) == original, "renaming back did not restore {artifact}");
}

#[tokio::test]
async fn the_index_matches_a_real_library_and_its_renames_load() {
    for library in &LIBRARIES[..if is_long_run() { LIBRARIES.len() } else { 1 }] {
        check_library(*library).await;
    }
}
