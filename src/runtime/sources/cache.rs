//! Reads source from files and jars, and keeps each parsed file until it changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use hashlink::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use zip::ZipArchive;

use crate::clojure::source::{MAX_SOURCE_BYTES, SourceFile};

const MAX_CACHED_JAR_ENTRIES: usize = 32;
/// File systems have coarse clocks. A file that changed this recently can change again and keep its
/// timestamps, so its text is compared.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// A file, or an entry of a jar, or text that is in neither.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Location {
    JarEntry { jar: PathBuf, entry: String },
    File { path: PathBuf },
    Text { text: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion {
    changed_at: SystemTime,
    size: u64,
    inode: u64,
}

impl FileVersion {
    fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        Ok(Self {
            changed_at: get_change_time(&metadata),
            size: metadata.len(),
            inode: metadata.ino(),
        })
    }
}

/// Unlike the modification time, this advances when `mv` or `cp -p` restores an older file.
pub fn get_change_time(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// The version is None while it is too recent to be trusted.
type CachedFile = (Option<FileVersion>, Arc<SourceFile>);
type JarEntryKey = (PathBuf, FileVersion, String);

static FILES: LazyLock<Mutex<HashMap<PathBuf, CachedFile>>> = LazyLock::new(Mutex::default);
static JAR_ENTRIES: LazyLock<Mutex<LruCache<JarEntryKey, Arc<SourceFile>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_CACHED_JAR_ENTRIES)));

/// Decodes as Clojure does. It stops just past the size that the reader refuses.
fn decode(source: impl Read) -> io::Result<Arc<str>> {
    let mut bytes = Vec::new();
    source.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn read_text(path: &Path) -> io::Result<Arc<str>> {
    decode(File::open(path)?)
}

pub fn read_file(path: &Path) -> io::Result<Arc<SourceFile>> {
    let version = FileVersion::read(path)?;
    let cached = FILES.lock().get(path).cloned();
    if let Some((_, source)) = cached.as_ref().filter(|it| it.0 == Some(version)) {
        return Ok(source.clone());
    }
    let is_settled = version.changed_at + TIMESTAMP_RESOLUTION < SystemTime::now();
    let text = read_text(path)?;
    let source = cached.map(|it| it.1).filter(|it| it.text == text).unwrap_or_else(|| {
        tracing::debug!(path = %path.display(), "parsing a source file");
        Arc::new(SourceFile::parse(text))
    });
    FILES.lock().insert(path.to_owned(), (is_settled.then_some(version), source.clone()));
    Ok(source)
}

pub fn retain_files(is_needed: impl Fn(&Path) -> bool) {
    FILES.lock().retain(|path, _| is_needed(path));
}

/// Keeps jars open for the length of one query.
#[derive(Default)]
pub struct LocationReader {
    jars: HashMap<PathBuf, ZipArchive<BufReader<File>>>,
}

impl LocationReader {
    pub fn read_text(&mut self, location: &Location) -> io::Result<Arc<str>> {
        match location {
            Location::Text { text } => Ok(text.as_str().into()),
            Location::File { path } => read_text(path),
            Location::JarEntry { jar, entry } => {
                let archive = match self.jars.entry(jar.clone()) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(slot) => {
                        slot.insert(ZipArchive::new(BufReader::new(File::open(jar)?))?)
                    }
                };
                decode(archive.by_name(entry)?)
            }
        }
    }

    pub fn read_source(&mut self, location: &Location) -> io::Result<Arc<SourceFile>> {
        match location {
            Location::Text { text } => Ok(Arc::new(SourceFile::parse(text.as_str().into()))),
            Location::File { path } => read_file(path),
            Location::JarEntry { jar, entry } => {
                let key = (jar.clone(), FileVersion::read(jar)?, entry.clone());
                if let Some(source) = JAR_ENTRIES.lock().get(&key) {
                    return Ok(source.clone());
                }
                let source = Arc::new(SourceFile::parse(self.read_text(location)?));
                JAR_ENTRIES.lock().insert(key, source.clone());
                Ok(source)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_again_only_when_its_text_changes() {
        let directory = tempfile::TempDir::new().unwrap();
        let path = directory.path().join("a.clj");
        let write_and_read = |text| fs::write(&path, text).and_then(|()| read_file(&path)).unwrap();
        let first = write_and_read("(def a 1)");
        assert!(Arc::ptr_eq(&first, &write_and_read("(def a 1)")));
        // This has the same size, and probably the same timestamps.
        assert_eq!(&*write_and_read("(def a 2)").text, "(def a 2)");
    }
}
