//! Debian's puppetserver, started as its service unit starts it: as the user `puppet`, on JDK 17.
//! Its configuration and state are in a temporary directory, and it listens only on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::{Client, Revision, register_state_directory};

const JAVA: &str = "/usr/lib/jvm/default-java/bin/java";
const PACKAGE_CONFIG: &str = "/etc/puppet/puppetserver";
const START_TIMEOUT: Duration = Duration::from_secs(600);

/// Dropping it kills the JVM.
pub struct PuppetServer {
    process: Child,
    directory: TempDir,
    port: u16,
}

impl PuppetServer {
    pub async fn start() -> Self {
        let owner = fs::metadata("/var/lib/puppetserver").expect("install Debian's puppetserver");
        let directory = TempDir::new().unwrap();
        let path = directory.path();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        write_config(path, port);
        std::os::unix::fs::chown(path, Some(owner.uid()), Some(owner.gid())).expect("run as root");
        let log = File::create(path.join("log")).unwrap();
        let process = Command::new(JAVA)
            .args(["-Xmx1g", "-XX:+CrashOnOutOfMemoryError", "-XX:TieredStopAtLevel=1"])
            .args([
                "-Djruby.lib=/usr/share/jruby/lib",
                "-jar",
                "/usr/share/puppetserver/puppetserver.jar",
            ])
            .args(["--config", "server.conf", "--bootstrap-config", "bootstrap.cfg"])
            .current_dir(path)
            .env_clear()
            .envs([
                ("HOME", path),
                ("FUSEE_HOME", &path.join("fusee-home")),
                ("PATH", Path::new("/usr/bin")),
            ])
            .uid(owner.uid())
            .gid(owner.gid())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Self { process, directory, port };
        let deadline = Instant::now() + START_TIMEOUT;
        while server.get("/status/v1/simple").await.as_deref() != Some("running") {
            assert!(server.process.try_wait().unwrap().is_none(), "puppetserver exited");
            assert!(Instant::now() < deadline, "puppetserver did not start");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        server
    }

    /// Returns the body of the response, or `None` if the request fails.
    pub async fn get(&self, path: &str) -> Option<String> {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.get(format!("http://127.0.0.1:{}{path}", self.port));
        request
            .header("Accept", "application/json, text/plain")
            .send()
            .await
            .ok()?
            .text()
            .await
            .ok()
    }

    /// Runs `fusee ARGUMENTS PID` as root, and returns its stdout and stderr.
    pub fn run_fusee(&self, arguments: &[&str]) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fusee"));
        let output = command.args(arguments).arg(self.process.id().to_string()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{stderr}");
        (stdout, stderr)
    }

    pub async fn attach(&self) -> Client {
        register_state_directory(self.directory.path().join("fusee-home"));
        let (url, _) = self.run_fusee(&["attach", "--port", "0"]);
        Client::connect(url.trim(), Revision::Stateless).await
    }
}

impl Drop for PuppetServer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap();
            eprintln!("{}", &log[log.floor_char_boundary(log.len().saturating_sub(5000))..]);
        }
    }
}

fn write_config(directory: &Path, port: u16) {
    let read_config = |name| fs::read_to_string(Path::new(PACKAGE_CONFIG).join(name)).unwrap();
    let fill_template = |template: &str| {
        template
            .replace("DIRECTORY", directory.to_str().unwrap())
            .replace("PORT", &port.to_string())
    };
    // The analytics service would contact its vendor.
    let services = read_config("services.d/bootstrap.cfg") + &read_config("services.d/ca.cfg");
    let services: Vec<_> = services.lines().filter(|line| !line.contains("analytics")).collect();
    let server_config = read_config("conf.d/web-routes.conf")
        + &read_config("conf.d/puppetserver.conf")
        + &fill_template(include_str!("server.conf"));
    for (name, content) in [
        ("bootstrap.cfg", services.join("\n")),
        ("server.conf", server_config),
        ("puppet.conf", fill_template(include_str!("puppet.conf"))),
        ("logback.xml", include_str!("logback.xml").to_owned()),
    ] {
        fs::write(directory.join(name), content).unwrap();
    }
}
