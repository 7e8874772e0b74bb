//! Applies a rename plan to every file or to none.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use super::directories::Directories;
use super::{Error, Result};
use crate::clojure::source::{Edit, Plan, PlannedFile, SourceFile, apply_edits, compute_digest};

/// Two plans for one file must not both pass their checks.
static WRITE_LOCK: Mutex<()> = Mutex::new(());

/// Both versions are on disk before any file is replaced, so a rollback needs no free space.
struct StagedFile<'plan> {
    path: &'plan Path,
    destination: &'plan Path,
    original: TempPath,
    replacement: TempPath,
}

pub fn apply_plan(directories: &Directories, plan: &Plan) -> Result<()> {
    let _guard = WRITE_LOCK.lock();
    let mut edits: HashMap<_, Vec<_>> =
        plan.files.iter().map(|it| (&it.file, Vec::new())).collect();
    for edit in &plan.edits {
        let missing =
            || Error(format!("{} has an edit but is not in the plan's :files", edit.file));
        edits.get_mut(&edit.file).ok_or_else(missing)?.push(edit);
    }
    let stage = |file| stage_file(directories, file, edits[&file.file].clone());
    let staged = plan.files.iter().map(stage).collect::<Result<Vec<_>>>()?;
    let mut created_directories = Vec::new();
    for (index, file) in staged.iter().enumerate() {
        if let Err(error) = commit_file(file, &mut created_directories) {
            let failures = roll_back(&staged[..index], &created_directories);
            return Err(Error(format!("{}: {error}{failures}", file.destination.display())));
        }
    }
    Ok(())
}

/// Whether `path`, which need not exist, is in a source directory once links are followed.
fn is_inside(directories: &Directories, path: &Path) -> bool {
    // An ancestor that cannot be resolved does not exist yet.
    let existing = path.ancestors().find_map(|it| fs::canonicalize(it).ok());
    !path.components().any(|it| it == Component::ParentDir)
        && existing.is_some_and(|it| directories.is_writable(&it))
}

fn stage_file<'plan>(
    directories: &Directories,
    file: &'plan PlannedFile,
    edits: Vec<&Edit>,
) -> Result<StagedFile<'plan>> {
    let (path, destination) = (&*file.path, file.move_to.as_deref().unwrap_or(&file.path));
    let refuse = |path: &Path, reason| Err(Error(format!("{} {reason}", path.display())));
    if let Some(outside) = [path, destination].into_iter().find(|it| !is_inside(directories, it)) {
        return refuse(outside, "is outside the project's source directories");
    }
    let metadata = fs::metadata(path).map_err(Error::with_path(path))?;
    let text = fs::read_to_string(path).map_err(Error::with_path(path))?;
    if compute_digest(&text) != file.digest {
        return refuse(path, "has changed since the plan was made; call plan-rename again");
    }
    if metadata.permissions().readonly() {
        return refuse(path, "is read-only");
    }
    let edited = apply_edits(&SourceFile::parse(text.as_str().into()), edits).map_err(Error)?;
    let write = |text| write_temporary_file(path, &metadata, text).map_err(Error::with_path(path));
    Ok(StagedFile { path, destination, original: write(&text)?, replacement: write(&edited)? })
}

/// Writes `text` beside `path`, with the owner and the mode in `metadata`.
fn write_temporary_file(path: &Path, metadata: &Metadata, text: &str) -> io::Result<TempPath> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    // Only root can change a file's owner. Anyone else becomes its owner, as after a save in an editor.
    if let Err(error) = fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid())) {
        tracing::debug!(%error, ?path, "cannot keep the owner of an edited file");
    }
    file.as_file().set_permissions(metadata.permissions())?;
    Ok(file.into_temp_path())
}

fn commit_file(file: &StagedFile, created_directories: &mut Vec<PathBuf>) -> io::Result<()> {
    if file.destination == file.path {
        return fs::rename(&file.replacement, file.path);
    }
    if fs::exists(file.destination)? {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let missing: Vec<_> =
        file.destination.ancestors().skip(1).take_while(|it| !it.exists()).collect();
    for directory in missing.into_iter().rev() {
        fs::create_dir(directory)?;
        created_directories.push(directory.to_owned());
    }
    fs::rename(&file.replacement, file.destination)?;
    fs::remove_file(file.path).or_else(|error| fs::remove_file(file.destination).and(Err(error)))
}

/// Returns a description of what it could not restore.
fn roll_back(committed: &[StagedFile], created_directories: &[PathBuf]) -> String {
    let files = committed.iter().map(|file| {
        let remove_moved = |()| match file.destination == file.path {
            true => Ok(()),
            false => fs::remove_file(file.destination),
        };
        (file.path, fs::rename(&file.original, file.path).and_then(remove_moved))
    });
    let directories = created_directories.iter().rev().map(|it| (&**it, fs::remove_dir(it)));
    (files.chain(directories))
        .filter_map(|(path, result)| {
            Some(format!("; {} could not be restored: {}", path.display(), result.err()?))
        })
        .collect()
}
