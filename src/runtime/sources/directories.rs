//! Finds the source files in the directories of the classpath.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::cache;
use crate::clojure::source::{ProjectFile, SourceFile, to_resource_stem};

/// A classpath that has "." can hold anything.
const MAX_DIRECTORY_ENTRIES: usize = 200_000;

pub const CODE_EXTENSIONS: &[&str] = &["clj", "cljc"];

/// Canonical paths, in classpath order.
#[derive(Debug, Deserialize)]
pub struct Directories(pub Vec<PathBuf>);

#[derive(Default)]
pub struct Scan {
    pub files: Vec<ProjectFile>,
    /// What could not be read.
    pub warnings: Vec<String>,
    paths: HashSet<PathBuf>,
    names: HashSet<String>,
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it))
}

impl Directories {
    /// The checkouts of git dependencies are directories of the classpath too.
    pub fn list_writable(&self) -> impl Iterator<Item = &PathBuf> {
        let git_libraries = std::env::var_os("GITLIBS").filter(|it| !it.is_empty());
        self.0.iter().filter(move |directory| {
            !directory.iter().any(|it| it == ".gitlibs")
                && !git_libraries.as_ref().is_some_and(|it| directory.starts_with(it))
        })
    }

    /// `path` must be canonical.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.list_writable().any(|directory| path.starts_with(directory))
    }

    /// The name of `path` on the classpath. One directory may be inside another.
    fn get_name(&self, path: &Path, source: &SourceFile) -> String {
        let stem = source.get_namespace().map(to_resource_stem).map(PathBuf::from);
        let names = self.0.iter().filter_map(|directory| path.strip_prefix(directory).ok());
        let get_rank = |name: &&Path| (Some(name.with_extension("")) != stem, name.iter().count());
        names.min_by_key(get_rank).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// `path` leads to the file from a directory of the classpath, perhaps through symbolic links.
    pub fn create_file(
        &self,
        path: &Path,
        canonical_path: PathBuf,
        source: Arc<SourceFile>,
    ) -> ProjectFile {
        let is_writable = self.is_writable(&canonical_path);
        ProjectFile {
            name: self.get_name(path, &source),
            path: canonical_path,
            source,
            is_writable,
        }
    }

    pub fn scan(&self, extensions: &[&str]) -> Scan {
        let mut scan = Scan::default();
        for root in &self.0 {
            let mut pending = vec![(root.clone(), root.clone())];
            let mut entry_count = 0;
            while let Some((path, canonical_path)) = pending.pop() {
                if entry_count > MAX_DIRECTORY_ENTRIES {
                    let root = root.display();
                    scan.warnings.push(format!(
                        "{root}: the scan stopped after {MAX_DIRECTORY_ENTRIES} files"
                    ));
                    break;
                }
                if scan.paths.insert(canonical_path.clone()) {
                    match self.scan_directory(
                        &path,
                        &canonical_path,
                        extensions,
                        &mut scan,
                        &mut pending,
                    ) {
                        Ok(count) => entry_count += count,
                        Err(error) => scan.warnings.push(format!("{}: {error}", path.display())),
                    }
                }
            }
        }
        scan.files.sort_by(|left, right| left.name.cmp(&right.name));
        cache::retain_files(|path| scan.paths.contains(path));
        scan
    }

    /// Returns the number of entries.
    fn scan_directory(
        &self,
        directory: &Path,
        canonical_directory: &Path,
        extensions: &[&str],
        scan: &mut Scan,
        pending: &mut Vec<(PathBuf, PathBuf)>,
    ) -> io::Result<usize> {
        let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
        for entry in &entries {
            let (name, path) = (entry.file_name(), entry.path());
            let (mut file_type, mut canonical_path) =
                (entry.file_type()?, canonical_directory.join(&name));
            if file_type.is_symlink() {
                // A link with no target, such as an Emacs lock file, has no source.
                let Ok(target) = fs::canonicalize(&path) else { continue };
                (file_type, canonical_path) = (fs::metadata(&target)?.file_type(), target);
            }
            let name = name.to_string_lossy();
            // No segment of a namespace has a period.
            if file_type.is_dir() && !name.contains('.') && name != "node_modules" {
                pending.push((path, canonical_path));
            } else if file_type.is_file()
                && !name.starts_with('.')
                && has_extension(&path, extensions)
            {
                scan.add_file(self, &path, canonical_path);
            }
        }
        Ok(entries.len())
    }
}

impl Scan {
    pub fn add_file(&mut self, directories: &Directories, path: &Path, canonical_path: PathBuf) {
        if !self.paths.insert(canonical_path.clone()) {
            return;
        }
        match cache::read_file(&canonical_path) {
            Ok(source) => {
                let mut file = directories.create_file(path, canonical_path, source);
                // An earlier directory hides this file from the classpath.
                if !self.names.insert(file.name.clone()) {
                    file.name = file.path.to_string_lossy().into_owned();
                }
                self.files.push(file);
            }
            Err(error) => self.warnings.push(format!("{}: {error}", path.display())),
        }
    }

    /// The warnings, and each file's syntax error.
    pub fn list_problems(&self) -> Vec<String> {
        let errors = self.files.iter().filter_map(ProjectFile::describe_error);
        errors.chain(self.warnings.iter().cloned()).collect()
    }
}
