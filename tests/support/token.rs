//! Finds the bearer token of an endpoint that a test has started, given only its URL.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::Value;
use url::Url;

static STATE_DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Makes `find_token` search the endpoint records in `directory`, which is a `FUSEE_HOME`.
pub fn register_state_directory(directory: PathBuf) {
    let mut directories = STATE_DIRECTORIES.lock().unwrap();
    directories.retain(|known| *known != directory && known.parent().unwrap().exists());
    directories.push(directory);
}

/// Returns the token of the endpoint that most recently opened on the port of `url`.
pub fn find_token(url: &str) -> Option<String> {
    let port = Url::parse(url).unwrap().port()?;
    let directories = STATE_DIRECTORIES.lock().unwrap().clone();
    let files = directories.iter().flat_map(fs::read_dir).flatten().flatten();
    let records = files.filter_map(|file| {
        file.path().extension().filter(|extension| *extension == "endpoint")?;
        let record: Value = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
        (record["port"] == port).then_some((file.metadata().ok()?.modified().ok()?, record))
    });
    let (_, record) = records.max_by_key(|(modified, _)| *modified)?;
    Some(fs::read_to_string(record["token-file"].as_str()?).ok()?.trim().to_owned())
}
