//! Installs and runs Arthas, the peer of the attach and watch benchmarks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::get_java_path;

const ARTIFACT: &str = "com.taobao.arthas:arthas-packaging:4.1.5:zip:bin";
const ISOLATED_FLAG: &str = "--isolated";

pub struct Arthas {
    home: PathBuf,
}

impl Arthas {
    /// Arthas checks for updates, so this runs the benchmark again in a network namespace that has
    /// only loopback, and returns only there.
    pub fn install_and_isolate() -> Self {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("arthas");
        if !home.join("arthas-boot.jar").exists() {
            fs::create_dir_all(&home).unwrap();
            let mut maven = Command::new("mvn");
            maven.args(["--quiet", "dependency:3.11.0:unpack", "-DoutputDirectory=."]);
            maven.arg(format!("-Dartifact={ARTIFACT}")).current_dir(&home);
            assert!(maven.status().unwrap().success());
        }
        if std::env::args().any(|argument| argument == ISOLATED_FLAG) {
            return Self { home };
        }
        let mut command = Command::new("unshare");
        command.args([
            "--net",
            "--map-root-user",
            "sh",
            "-c",
            r#"ip link set lo up && exec "$0" "$1""#,
        ]);
        let status = command.arg(std::env::current_exe().unwrap()).arg(ISOLATED_FLAG).status();
        std::process::exit(status.unwrap().code().unwrap_or(1))
    }

    pub fn attach(&self, pid: u32, log_directory: &Path) {
        let mut command = Command::new(get_java_path());
        command.arg(format!("-Duser.home={}", log_directory.display()));
        command
            .arg("-jar")
            .arg(self.home.join("arthas-boot.jar"))
            .arg("--arthas-home")
            .arg(&self.home);
        let output = command.args(["--attach-only", &pid.to_string()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }

    /// Returns the client process that sends `command` to the attached JVM.
    pub fn build_command(&self, command: &str) -> Command {
        let mut client = Command::new(get_java_path());
        client.arg("-jar").arg(self.home.join("arthas-client.jar")).args(["-c", command]);
        client
    }
}
