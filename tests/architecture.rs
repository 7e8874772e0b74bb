//! Checks the source tree against the layers in docs/design.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fusee::protocol::names;
use regex_lite::Regex;
use walkdir::WalkDir;

type Graph = BTreeMap<String, BTreeSet<String>>;

const DESIGN: &str = include_str!("../docs/design.md");

/// Returns the path relative to `directory`, and the text without comment lines, of each file.
fn read_sources(directory: &str, extension: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let sources: Vec<_> = (paths
        .filter(|path| path.extension().is_some_and(|found| found == extension)))
    .map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        let is_comment = |line: &&str| {
            ["//", "/*", "* ", ";"].iter().any(|start| line.trim_start().starts_with(start))
        };
        let code = text.lines().filter(|line| !is_comment(line)).collect::<Vec<_>>().join("\n");
        (path.strip_prefix(&root).unwrap().display().to_string(), code)
    })
    .collect();
    assert!(!sources.is_empty(), "{directory} has no .{extension} file");
    sources
}

fn find_captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Returns the cells of each row of the table under a heading of docs/design.md.
fn read_table(heading: &str) -> Vec<Vec<&'static str>> {
    let (_, section) = DESIGN.split_once(&format!("# {heading}\n")).expect(heading);
    let rows = section
        .lines()
        .skip_while(|line| !line.starts_with('|'))
        .take_while(|line| line.starts_with('|'));
    rows.skip(2).map(|row| row.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

/// Fails on a cycle, and on an import of a higher layer. The first column of the table has the layers, lowest first.
fn assert_layered(graph: &Graph, heading: &str) {
    let layers: Vec<_> =
        read_table(heading).iter().map(|row| find_captures("`([^`]+)`", row[0])).collect();
    let get_layer = |name: &str| {
        let matches = |pattern: &String| {
            name == pattern
                || pattern.strip_suffix('*').is_some_and(|prefix| name.starts_with(prefix))
        };
        let exact = layers.iter().position(|layer| layer.contains(name));
        exact
            .or_else(|| layers.iter().position(|layer| layer.iter().any(matches)))
            .unwrap_or_else(|| panic!("docs/design.md has no layer for {name}"))
    };
    for (name, imports) in graph {
        for import in imports {
            assert!(
                get_layer(import) <= get_layer(name),
                "{name} imports {import}, which is in a higher layer"
            );
        }
    }
    assert_acyclic(graph);
}

fn assert_acyclic(graph: &Graph) {
    let mut remaining = graph.clone();
    while let Some(leaf) = remaining.iter().find(|(name, imports)| {
        imports.iter().all(|import| import == *name || !remaining.contains_key(import))
    }) {
        remaining.remove(&leaf.0.clone());
    }
    assert!(remaining.is_empty(), "these have a cycle: {:?}", remaining.keys());
}

#[test]
fn rust_modules_import_only_what_the_design_allows() {
    let allowed: Graph = (read_table("Rust modules").iter())
        .map(|row| {
            (row[0].trim_matches('`').replace("src/", ""), find_captures("`([^`]+)`", row[2]))
        })
        .collect();
    assert_acyclic(&allowed);
    for (path, code) in read_sources("src", "rs").into_iter().filter(|(path, _)| path != "lib.rs") {
        let module = path.split('/').next().unwrap();
        let imports = allowed
            .get(module)
            .unwrap_or_else(|| panic!("docs/design.md has no row for src/{module}"));
        // As many `super`s as reach the crate root.
        let depth = path.matches('/').count() + usize::from(!path.ends_with("mod.rs"));
        let root = format!(r"(?:\bcrate::|\bfusee::|(?:super::){{{depth}}})");
        let groups = find_captures(&format!(r"{root}\{{([^;]*)\}};"), &code);
        let grouped = groups.iter().flat_map(|group| find_captures(r"(?:^|,)\s*(\w+)", group));
        for import in find_captures(&format!(r"{root}(\w+)"), &code).into_iter().chain(grouped) {
            let is_allowed =
                import == module || imports.contains(&import) || !allowed.contains_key(&import);
            assert!(is_allowed, "src/{path} imports {import}");
        }
    }
}

#[test]
fn java_packages_are_layered() {
    let mut graph = Graph::new();
    for (path, code) in read_sources("jvm/java/fusee/jvm", "java") {
        let package = path.split('/').next().unwrap().to_owned();
        graph
            .entry(package)
            .or_default()
            .extend(find_captures(r#"[^"]fusee\.jvm\.([a-z]+)\."#, &code));
    }
    assert_layered(&graph, "Java packages");
}

#[test]
fn clojure_namespaces_are_layered_and_use_no_quoted_calls() {
    let mut graph = Graph::new();
    for (path, code) in read_sources("jvm/clojure", "clj") {
        let quoted = find_captures(r"[^#]'(fusee\.[\w.-]+/)", &code);
        assert!(quoted.is_empty(), "{path} refers to {quoted:?} through a quoted symbol");
        let namespace = path.trim_end_matches(".clj").replace('/', ".").replace('_', "-");
        graph.insert(namespace, find_captures(r"(?m)(?:^ *|:require )\[(fusee\.[\w.-]+)", &code));
    }
    assert_layered(&graph, "Clojure namespaces");
}

#[test]
fn rust_names_the_jvm_side_only_in_the_table() {
    let is_checked = |path: &str| path != "protocol/names.rs" && !path.ends_with("tests.rs");
    for (path, code) in read_sources("src", "rs").into_iter().filter(|(path, _)| is_checked(path)) {
        let product_code = code.split("#[cfg(test)]").next().unwrap();
        let names = find_captures(
            r#""L?(fusee[./](?:jvm|impl|task|toolkit|api|scratch)[^"]*)"#,
            product_code,
        );
        assert!(names.is_empty(), "src/{path} names {names:?}; add them to src/protocol/names.rs");
    }
}

#[test]
fn both_sides_use_the_same_prefixes() {
    let java =
        String::from_iter(read_sources("jvm/java", "java").into_iter().map(|(_, code)| code));
    for prefix in [names::EVAL_FILE_PREFIX, names::SCRATCH_PREFIX] {
        assert!(
            java.contains(&format!("PREFIX = {prefix:?};")),
            "jvm/java does not define {prefix}"
        );
    }
}
