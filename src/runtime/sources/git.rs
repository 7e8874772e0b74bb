//! Compares the source directories with a git revision.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::directories::{CODE_EXTENSIONS, Directories, has_extension};
use super::{Error, Result, cache};
use crate::clojure::source::{Change, Entry, SourceFile, compare_entries, list_entries};

fn run_git(directory: &Path, arguments: &[&str]) -> Result<String> {
    let output = (Command::new("git").arg("-C").arg(directory).args(arguments).output())
        .map_err(|error| Error(format!("Cannot run git: {error}.")))?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(Error(format!(
            "{}: {}",
            directory.display(),
            message.lines().next().unwrap_or_default()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The commit that `revision` names, and the files in `directory` that differ from it.
fn list_changed_files(directory: &Path, revision: &str) -> Result<(String, Vec<String>)> {
    let revision = format!("{revision}^{{commit}}");
    let commit = run_git(directory, &["rev-parse", "--verify", "--end-of-options", &revision])?;
    let commit = commit.trim();
    let names = run_git(
        directory,
        &["diff", "--name-only", "-z", "--no-renames", "--relative", commit, "--"],
    )? + &run_git(directory, &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let names = names.split('\0').filter(|it| has_extension(Path::new(it), CODE_EXTENSIONS));
    Ok((commit.to_owned(), names.map(str::to_owned).collect()))
}

pub fn list_changed_forms(directories: &Directories, revision: &str) -> Result<Value> {
    let mut problems = Vec::new();
    let mut changed_files = BTreeMap::new();
    for directory in directories.list_writable() {
        match list_changed_files(directory, revision) {
            Ok((commit, names)) => changed_files.extend(
                names
                    .iter()
                    .map(|name| (directory.join(name), (directory, format!("{commit}:./{name}")))),
            ),
            Err(Error(problem)) => problems.push(problem),
        }
    }
    if problems.len() == directories.list_writable().count() {
        let reason = problems.first().map_or("the classpath has no source directory", |it| it);
        return Err(Error(format!("Cannot compare with the git revision {revision}: {reason}")));
    }
    let (mut old, mut new, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for (path, (directory, object)) in changed_files {
        let create_file = |source| directories.create_file(&path, path.clone(), source);
        // A file that the revision lacks has no old entries.
        let old_text = run_git(directory, &["cat-file", "blob", &object]).unwrap_or_default();
        let old_entries = list_entries(&create_file(Arc::new(SourceFile::parse(old_text.into()))));
        if !path.exists() {
            old.extend(old_entries);
            continue;
        }
        let file = create_file(cache::read_file(&path).map_err(Error::with_path(&path))?);
        match file.describe_error() {
            // Its first entry, the `ns` form, stands for all that the error hides.
            Some(error) => {
                problems.push(error);
                let first = list_entries(&file).into_iter().chain(old_entries).next();
                unreadable.extend(first.map(|it: Entry| it.with_change(Change::Modified)));
            }
            None => {
                old.extend(old_entries);
                new.extend(list_entries(&file));
            }
        }
    }
    Ok(
        json!({"entries": ([compare_entries(&old, &new), unreadable].concat()), "problems": problems}),
    )
}
