//! Edits the files of a running host, as an agent would.

use std::fs;
use std::process::Command;

use crate::support::Host;

/// Whether the generated and the real-library tests run in their long form.
pub fn is_long_run() -> bool {
    std::env::var_os("FUSEE_TEST_LONG").is_some()
}

pub fn write_file(host: &Host, path: &str, text: &str) {
    let path = host.get_directory().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

pub fn read_file(host: &Host, path: &str) -> String {
    fs::read_to_string(host.get_directory().join(path)).unwrap()
}

#[track_caller]
pub fn replace_in_file(host: &Host, path: &str, old: &str, new: &str) {
    let text = read_file(host, path);
    assert!(text.contains(old), "{path} lacks {old}:\n{text}");
    write_file(host, path, &text.replace(old, new));
}

/// Commits every Clojure file, in a repository that it creates if there is none.
pub fn commit_files(host: &Host) {
    let identity =
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"];
    for arguments in [&["init"][..], &["add", "*.clj"], &["commit", "--message", "Add the files"]] {
        let output = Command::new("git")
            .current_dir(host.get_directory())
            .args(identity)
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
