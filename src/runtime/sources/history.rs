//! The text of each file as the JVM last loaded it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::cache;
use super::directories::{CODE_EXTENSIONS, Directories};
use crate::clojure::source::{ProjectFile, to_resource_stem};

#[derive(Default)]
struct Record {
    /// Of the last load that completed.
    loaded_text: Option<Arc<str>>,
    /// When `loaded_text` or `attempted_text` was read.
    read_time: Option<SystemTime>,
    /// Of a load that is running, or has failed.
    attempted_text: Option<Arc<str>>,
    /// A load has not completed, or a reload has yet to reach this file.
    is_pending: bool,
    /// The files that it loaded.
    children: BTreeSet<PathBuf>,
}

/// By canonical path.
static RECORDS: Mutex<BTreeMap<PathBuf, Record>> = Mutex::new(BTreeMap::new());

/// `parent` is the file whose load caused this one.
pub fn begin_load(path: &Path, parent: Option<&Path>) {
    let text = cache::read_text(path)
        .inspect_err(|error| tracing::debug!(%error, ?path, "cannot record a load"))
        .ok();
    let mut records = RECORDS.lock();
    let record = records.entry(path.to_owned()).or_default();
    (record.attempted_text, record.is_pending) = (text, true);
    record.read_time = Some(SystemTime::now());
    record.children.clear();
    if let Some(parent) = parent.and_then(|parent| records.get_mut(parent)) {
        parent.children.insert(path.to_owned());
    }
}

pub fn finish_load(path: &Path) {
    if let Some(record) = RECORDS.lock().get_mut(path)
        && let Some(text) = record.attempted_text.take()
    {
        (record.loaded_text, record.is_pending) = (Some(text), false);
    }
}

pub fn set_pending(paths: Vec<PathBuf>) {
    let mut records = RECORDS.lock();
    paths.into_iter().for_each(|path| records.entry(path).or_default().is_pending = true);
}

/// Vars of these files have been redefined. If a file was saved after its last observed load, an editor
/// may have loaded a text that it no longer has.
pub fn record_redefinitions(mut paths: Vec<PathBuf>) {
    paths.retain(|path| {
        let read_time = RECORDS.lock().get(path).and_then(|record| record.read_time);
        let times = read_time.zip(fs::metadata(path).ok());
        times.is_some_and(|(read_time, metadata)| cache::get_change_time(&metadata) > read_time)
    });
    set_pending(paths);
}

/// Records the files that a successful reload left pending, because it no longer loads them, or
/// loads them with `load-string` or the like.
pub fn settle_loads(paths: &[PathBuf]) {
    for path in paths {
        if RECORDS.lock().get(path).is_some_and(|record| record.is_pending) {
            begin_load(path, None);
            finish_load(path);
        }
    }
}

fn is_older_than(path: &Path, start_millis: u64) -> bool {
    let start = SystemTime::UNIX_EPOCH + Duration::from_millis(start_millis);
    fs::metadata(path).is_ok_and(|metadata| cache::get_change_time(&metadata) <= start)
}

fn list_candidates(directories: &Directories, namespace: &str) -> Vec<PathBuf> {
    let stem = to_resource_stem(namespace);
    let in_directories = |extension| {
        let name = format!("{stem}.{extension}");
        directories.0.iter().map(move |directory| directory.join(&name))
    };
    CODE_EXTENSIONS.iter().flat_map(in_directories).collect()
}

/// Records the files of `namespaces` that were loaded unobserved and cannot have changed since.
pub fn record_baseline(directories: &Directories, namespaces: &[String], start_millis: u64) {
    for namespace in namespaces {
        // Most namespaces are in jars, and have no such file.
        let path =
            list_candidates(directories, namespace).iter().find_map(|it| fs::canonicalize(it).ok());
        if let Some(path) = path.filter(|path| !RECORDS.lock().contains_key(path)) {
            begin_load(&path, None);
            if is_older_than(&path, start_millis) {
                finish_load(&path);
            }
        }
    }
}

/// Whether the JVM may have code from `file` other than its current text.
pub fn has_changed(file: &ProjectFile, start_millis: u64) -> bool {
    let mut records = RECORDS.lock();
    let record = records.entry(file.path.clone()).or_default();
    if record.loaded_text.is_none() && !record.is_pending && is_older_than(&file.path, start_millis)
    {
        record.loaded_text = Some(file.source.text.clone());
        record.read_time = Some(SystemTime::now());
    }
    record.is_pending || record.loaded_text.as_ref() != Some(&file.source.text)
}

/// Like `has_changed`, but false for a file that is not known to have been loaded.
pub fn is_known_to_differ(file: &ProjectFile) -> bool {
    RECORDS
        .lock()
        .get(&file.path)
        .is_some_and(|it| it.loaded_text.as_ref() != Some(&file.source.text))
}

pub fn find_loaded_text(path: &Path) -> Option<Arc<str>> {
    RECORDS.lock().get(path)?.loaded_text.clone()
}

pub fn list_children(path: &Path) -> Vec<PathBuf> {
    RECORDS.lock().get(path).into_iter().flat_map(|it| it.children.iter().cloned()).collect()
}

pub fn list_all_children() -> Vec<PathBuf> {
    RECORDS.lock().values().flat_map(|it| it.children.iter().cloned()).collect()
}

/// Whether `namespace` was loaded from a file that no longer exists.
pub fn is_deleted(directories: &Directories, namespace: &str) -> bool {
    let is_gone = |path: &PathBuf| RECORDS.lock().contains_key(path) && !path.exists();
    list_candidates(directories, namespace).iter().any(is_gone)
}
