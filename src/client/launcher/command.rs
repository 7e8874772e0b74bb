//! Chooses the tool that runs `clojure.main`: the Clojure CLI, Leiningen, or `java` itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::java::{build_java_command, find_java, get_java_home};
use super::{Launcher, deps_edn};

/// Suppresses JDK 25's warning about `System/load`.
const NATIVE_ACCESS: &str = "--enable-native-access=ALL-UNNAMED";

/// The caller appends the script to run.
pub fn build_clojure_main(launcher: &Launcher) -> Result<Command> {
    let java = find_java()?;
    let mut jvm_options = vec![NATIVE_ACCESS];
    jvm_options.extend(launcher.jvm_options.iter().map(String::as_str));
    let aliases = launcher.aliases.iter().flat_map(|text| text.split([':', ',']));
    let aliases: Vec<_> = aliases.filter(|alias| !alias.is_empty()).collect();
    let has_project_file = |name| launcher.classpath.is_none() && Path::new(name).is_file();
    let mut command = if has_project_file("deps.edn") {
        let Some(program) = find_clojure_cli() else {
            let classpath = deps_edn::read_paths(&java, !aliases.is_empty())?;
            return build_java_command(&java, Some(classpath), &jvm_options);
        };
        build_clojure_cli_command(&program, &aliases, &jvm_options)
    } else if has_project_file("project.clj") {
        build_leiningen_command(&aliases, &jvm_options)?
    } else {
        ensure!(aliases.is_empty(), "-A needs a deps.edn or a project.clj in this directory");
        return build_java_command(&java, launcher.classpath.clone(), &jvm_options);
    };
    // Both tools prefer the `java` on PATH to JAVA_HOME's.
    if get_java_home().is_some() {
        command.env("JAVA_CMD", java);
    }
    Ok(command)
}

/// Debian's `clojure` is a REPL script with the same name, which does not read deps.edn.
fn find_clojure_cli() -> Option<PathBuf> {
    which::which_all("clojure").into_iter().flatten().find(|program| {
        let version = Command::new(program).arg("--version").output();
        version.is_ok_and(|version| version.stdout.starts_with(b"Clojure CLI"))
    })
}

fn build_clojure_cli_command(program: &Path, aliases: &[&str], jvm_options: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(jvm_options.iter().map(|option| format!("-J{option}")));
    // The last alias's :main-opts apply, so a :test alias adds its paths without running the tests.
    command.args(["-Sdeps", r#"{:aliases {:fusee/serve {:main-opts ["--report" "stderr"]}}}"#]);
    let aliases: String = aliases.iter().map(|alias| format!(":{alias}")).collect();
    command.arg(format!("-M{aliases}:fusee/serve"));
    command
}

fn build_leiningen_command(profiles: &[&str], jvm_options: &[&str]) -> Result<Command> {
    let mut command = Command::new(which::which("lein").ok().context(
        "this directory has a project.clj, but `lein` is not on PATH. \
         Install Leiningen, or pass --classpath",
    )?);
    if let Some(option) = jvm_options.iter().find(|option| option.contains('\'')) {
        bail!("Leiningen would pass the ' in -J{option} to a shell unquoted");
    }
    if !profiles.is_empty() {
        command.arg("with-profile").arg(format!("+{}", profiles.join(",+")));
    }
    command.args(["update-in", ":jvm-opts", "concat", &json!(jvm_options).to_string(), "--"]);
    // With `trampoline`, the project's JVM replaces Leiningen's process.
    command.args(["trampoline", "run", "-m", "clojure.main"]);
    Ok(command)
}
