//! A host that requires `fusee.core`, from a classpath laid out as the jar is.

use std::fs;
use std::path::PathBuf;

use crate::support::{get_clojure_classpath, get_java_path};
use crate::workspace::{JVM_OPTIONS, Process, RunCommand, Workspace};

pub fn start_host(workspace: &Workspace, program: &str, jars: &[PathBuf]) -> Process {
    let platform = std::env::consts::ARCH.replace("x86_64", "amd64");
    let library = fs::read(env!("FUSEE_LIBRARY")).unwrap();
    workspace.write(&format!("fusee/native/Linux-{platform}/libfusee.so"), library);
    workspace.write("fusee/core.clj", include_str!("../../jvm/core/fusee/core.clj"));
    let prelude = "(set! *warn-on-reflection* true) (require '[fusee.core :as fusee])";
    workspace.write("host.clj", format!("{prelude} (set! *warn-on-reflection* false)\n{program}"));
    let classpath = format!(".:{}", get_clojure_classpath());
    let classpath =
        jars.iter().fold(classpath, |classpath, jar| format!("{classpath}:{}", jar.display()));
    let mut command = workspace.build_command(get_java_path());
    command.args(JVM_OPTIONS).args([
        "-cp",
        &classpath,
        "clojure.main",
        "--report",
        "stderr",
        "host.clj",
    ]);
    command.start()
}
