//! The compiled JVM code that build.rs embeds in the library.

use std::io::{self, Cursor, Read};

use parking_lot::Mutex;
use zip::ZipArchive;

/// A clone shares the parsed entries, and has its own read position.
type Directory = ZipArchive<Cursor<&'static [u8]>>;

pub(super) struct Archive {
    content: &'static [u8],
    directory: Mutex<Option<Directory>>,
}

macro_rules! embed {
    ($file:literal) => {
        Archive {
            content: include_bytes!(concat!(env!("FUSEE_ARCHIVES"), "/", $file)),
            directory: Mutex::new(None),
        }
    };
}

/// `jvm/java` and its libraries.
pub(super) static JAVA: Archive = embed!("java.zip");
/// `jvm/clojure`, as classes and as source.
pub(super) static TOOLKIT: Archive = embed!("toolkit.zip");
/// The private Clojure for a host that has none.
static CLOJURE: Archive = embed!("clojure.zip");

/// Removes the archives' pages and directories from the host's resident memory, until the next read.
pub fn release_memory() {
    let page_size = rustix::param::page_size();
    for archive in [&JAVA, &TOOLKIT, &CLOJURE] {
        *archive.directory.lock() = None;
        let offset = archive.content.as_ptr().align_offset(page_size);
        let pages = archive.content.get(offset..).unwrap_or_default();
        let length = pages.len() / page_size * page_size;
        // SAFETY: the range is whole pages of read-only data that the library's file backs.
        if unsafe { libc::madvise(pages.as_ptr().cast_mut().cast(), length, libc::MADV_DONTNEED) }
            != 0
        {
            tracing::debug!(error = %io::Error::last_os_error(), "cannot release an archive's pages");
        }
    }
}

impl Archive {
    fn open(&self) -> Directory {
        let parse = || ZipArchive::new(Cursor::new(self.content)).expect("build.rs wrote it");
        self.directory.lock().get_or_insert_with(parse).clone()
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        match name {
            "java" => Some(&JAVA),
            "toolkit" => Some(&TOOLKIT),
            "clojure" => Some(&CLOJURE),
            _ => None,
        }
    }

    pub fn list_paths(&self) -> Vec<String> {
        self.open().file_names().flatten().map(|name| name.into_owned()).collect()
    }

    pub fn contains(&self, path: &str) -> bool {
        self.open().index_for_name(path).is_some()
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let mut archive = self.open();
        let index = archive.index_for_name(path)?;
        let mut entry = archive.by_index(index).expect("the index is the archive's own");
        let mut content = Vec::with_capacity(entry.size() as usize);
        entry.read_to_end(&mut content).expect("build.rs wrote this entry");
        Some(content)
    }
}
