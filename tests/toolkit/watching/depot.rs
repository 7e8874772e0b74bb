//! A deployed application: compiled ahead of time with direct linking, and with no source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{get_clojure_classpath, get_java_path};

/// The directory of its classes, which also holds `agent.jar`, a second Java agent.
pub static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolkit/fixtures/deployed");
    let classes = compile_namespace(&sources, "depot.web");
    let tool = |name| Command::new(get_java_path().with_file_name(name));
    let java_sources = ["Ledger.java", "SecondAgent.java"].map(|it| sources.join("java").join(it));
    run(tool("javac")
        .args(["-J-XX:TieredStopAtLevel=1", "-g", "-d"])
        .arg(&classes)
        .args(java_sources));
    let manifest = "Premain-Class: depot.SecondAgent\nCan-Retransform-Classes: true\n";
    fs::write(classes.join("manifest"), manifest).unwrap();
    run(tool("jar").args(["cfm", "agent.jar", "manifest"]).current_dir(&classes));
    classes
});

/// Compiles `namespace` from `sources` with direct linking, and returns the directory of the classes.
pub fn compile_namespace(sources: &Path, namespace: &str) -> PathBuf {
    let name = format!("{}-{namespace}", env!("CARGO_CRATE_NAME"));
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if classes.exists() {
        fs::remove_dir_all(&classes).unwrap();
    }
    fs::create_dir_all(&classes).unwrap();
    let classpath =
        format!("{}:{}:{}", sources.display(), classes.display(), get_clojure_classpath());
    run(Command::new(get_java_path())
        .args(["-XX:TieredStopAtLevel=1", "-Dclojure.compiler.direct-linking=true"])
        .arg(format!("-Dclojure.compile.path={}", classes.display()))
        .args(["-cp", &classpath, "clojure.lang.Compile", namespace]));
    classes
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
