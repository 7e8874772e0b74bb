//! Recognizes the JVMs that `fusee run` skips, because they only prepare the application's.

use std::fs;

const TOOL_MAIN_NAMESPACES: [&str; 2] = ["leiningen.core.main", "clojure.tools.deps."];
const LEININGEN_STEPS: [&str; 2] =
    ["ToolProvider/getSystemJavaCompiler", "(clojure.core/compile namespace"];

/// `java_command` is the `sun.java.command` property, which is empty for `java -version`.
pub fn is_build_tool(java_command: &str) -> bool {
    if let Some(main) = java_command.strip_prefix("clojure.main -m ") {
        return TOOL_MAIN_NAMESPACES.iter().any(|tool| main.starts_with(tool));
    }
    // Leiningen starts every JVM with the same command; only the form in the file differs.
    let init_form = (java_command.strip_prefix("clojure.main -i "))
        .filter(|file| file.contains("-init"))
        .and_then(|file| {
            fs::read_to_string(file)
                .inspect_err(|error| tracing::debug!(%error, file, "cannot read the init file"))
                .ok()
        });
    java_command.is_empty()
        || init_form.is_some_and(|form| LEININGEN_STEPS.iter().any(|step| form.contains(step)))
}
