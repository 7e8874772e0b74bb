use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{Client, Revision, register_state_directory, wait_until};

/// The `java` under test: JAVA_HOME's, or else the one on PATH.
pub fn get_java_path() -> PathBuf {
    std::env::var_os("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java"))
}

/// Returns the feature version of the JDK under test, such as 17.
pub fn get_jdk_version() -> u32 {
    static VERSION: LazyLock<u32> = LazyLock::new(|| {
        let banner = String::from_utf8(
            Command::new(get_java_path()).arg("--version").output().unwrap().stdout,
        )
        .unwrap();
        banner.split([' ', '.']).nth(1).unwrap().parse().unwrap()
    });
    *VERSION
}

/// A jar of Debian's, by its name without `.jar`.
pub fn find_system_jar(name: &str) -> PathBuf {
    let jar = PathBuf::from(format!("/usr/share/java/{name}.jar"));
    assert!(jar.exists(), "{} is missing; .ci/run installs it", jar.display());
    jar
}

/// The Clojure under test: 1.12, or FUSEE_TEST_CLOJURE, which is `1.11` or a classpath.
pub fn get_clojure_classpath() -> String {
    let choice = std::env::var("FUSEE_TEST_CLOJURE").unwrap_or_else(|_| "1.12".to_owned());
    match fs::read_dir(format!("{}/jars/clojure-{choice}", env!("FUSEE_ARCHIVES"))) {
        Ok(jars) => {
            Vec::from_iter(jars.map(|jar| jar.unwrap().path().display().to_string())).join(":")
        }
        Err(_) => choice,
    }
}

/// The jars of a Maven artifact (`group:name:version`) and of its dependencies, without Clojure's.
pub fn resolve_maven_jars(artifact: &str) -> Vec<PathBuf> {
    let directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("maven").join(artifact.replace(':', "_"));
    fs::create_dir_all(&directory).unwrap();
    let lock = File::create(directory.join("lock")).unwrap();
    lock.lock().unwrap();
    let classpath = directory.join("classpath");
    if !classpath.exists() {
        let [group, name, version] = artifact.split(':').collect::<Vec<_>>()[..] else {
            panic!("expected group:name:version, got {artifact}")
        };
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>test</artifactId>\
             <version>0</version><dependencies><dependency><groupId>{group}</groupId>\
             <artifactId>{name}</artifactId><version>{version}</version></dependency></dependencies></project>"
        );
        fs::write(directory.join("pom.xml"), pom).unwrap();
        let output = Command::new("mvn")
            .args([
                "--quiet",
                "--batch-mode",
                "dependency:3.11.0:build-classpath",
                "-Dmdep.outputFile=classpath",
            ])
            .arg("-DexcludeArtifactIds=clojure,spec.alpha,core.specs.alpha")
            .current_dir(&directory)
            .output()
            .expect("the tests need Maven");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    std::env::split_paths(&fs::read_to_string(classpath).unwrap()).collect()
}

/// A host to be started. Its working directory is a fresh one, which is also on its classpath.
pub struct Launch {
    directory: TempDir,
    wrapper: Vec<String>,
    classpath: String,
    jvm_options: Vec<String>,
    options: Map<String, Value>,
    before: String,
    main: String,
}

impl Launch {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self {
            classpath: format!("{}:{}", directory.path().display(), get_clojure_classpath()),
            directory,
            wrapper: Vec::new(),
            jvm_options: Vec::new(),
            options: Map::from_iter([("port".to_owned(), json!(0))]),
            before: String::new(),
            // The pipe closes when the test ends, however it ends.
            main: "(.read System/in) (System/exit 0)".to_owned(),
        }
    }

    pub fn classpath(mut self, entry: impl AsRef<Path>) -> Self {
        self.classpath += &format!(":{}", entry.as_ref().display());
        self
    }

    pub fn file(self, path: &str, content: &str) -> Self {
        let path = self.directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn jvm_option(mut self, option: &str) -> Self {
        self.jvm_options.push(option.to_owned());
        self
    }

    /// An option of the endpoint.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.to_owned(), value.into());
        self
    }

    /// A command that runs `java`.
    pub fn wrapper(mut self, command: &[&str]) -> Self {
        self.wrapper = command.iter().map(ToString::to_string).collect();
        self
    }

    /// Host code to run before the endpoint opens.
    pub fn before(mut self, code: &str) -> Self {
        self.before += code;
        self
    }

    /// Host code to run afterwards, in place of waiting for the test to end.
    pub fn main(mut self, code: &str) -> Self {
        self.main = code.to_owned();
        self
    }

    pub async fn start(self) -> Host {
        let Self { directory, wrapper, classpath, jvm_options, options, before, main } = self;
        let path = directory.path();
        let start = json!(
            json!({"version": fusee::protocol::control::VERSION, "command": {"start": options}})
                .to_string()
        );
        let library = json!(env!("FUSEE_LIBRARY"));
        let script = format!(
            "{before}\n(System/load {library})\n\
             (let [reply (fusee.jvm.boot.Control/sendJson {start})] (assert (not (.contains reply \"\\\"error\")) reply))\n{main}"
        );
        fs::write(path.join("host_main.clj"), script).unwrap();
        let mut command_line = wrapper.into_iter().map(PathBuf::from).chain([get_java_path()]);
        let process = Command::new(command_line.next().unwrap())
            .args(command_line)
            .args([
                "-Xcheck:jni",
                "--enable-native-access=ALL-UNNAMED",
                "-XX:TieredStopAtLevel=1",
                "-XX:-UsePerfData",
            ])
            .args(jvm_options)
            .args(["-cp", &classpath, "clojure.main", "host_main.clj"])
            .current_dir(path)
            .env("FUSEE_HOME", path.join("fusee-home"))
            .stdin(Stdio::piped())
            .stdout(File::create(path.join("stdout")).unwrap())
            .stderr(File::create(path.join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let mut host = Host { url: String::new(), process, directory };
        register_state_directory(host.get_state_directory());
        host.url = wait_until("the host listens", async || {
            let exited = host.process.try_wait().unwrap();
            let stderr = host.read_stderr();
            let url = stderr
                .split_once("fusee listening on ")
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                url.is_some() || exited.is_none(),
                "the host ended: {stderr}{}",
                host.read_stdout()
            );
            url.map(|(url, _)| url.to_owned())
        })
        .await;
        host
    }
}

/// Dropping it kills the JVM, and fails the test if `-Xcheck:jni` reported an error.
pub struct Host {
    pub url: String,
    pub process: Child,
    directory: TempDir,
}

impl Host {
    pub async fn start() -> Self {
        Launch::new().start().await
    }

    /// A client on the newest revision, with a session of its own.
    pub async fn connect_client(&self) -> Client {
        Client::connect(&self.url, Revision::Stateless).await
    }

    pub fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    /// Returns the FUSEE_HOME of this host.
    pub fn get_state_directory(&self) -> PathBuf {
        self.get_directory().join("fusee-home")
    }

    pub fn read_stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.get_directory().join("stdout")).unwrap())
            .into_owned()
    }

    pub fn read_stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.get_directory().join("stderr")).unwrap())
            .into_owned()
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the host ends", async || self.process.try_wait().unwrap()).await
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let output = self.read_stdout() + &self.read_stderr();
        if std::thread::panicking() {
            eprintln!(
                "the host's last output:\n{}",
                &output[output.floor_char_boundary(output.len().saturating_sub(3000))..]
            );
        } else {
            let error_offset = ["in native method", "WARNING: JNI", "panicked at", "A fatal error"]
                .into_iter()
                .find_map(|marker| output.find(marker));
            assert!(error_offset.is_none(), "{:.2000}", &output[error_offset.unwrap()..]);
        }
    }
}
