//! The queries that the toolkit makes of the source index, and all of the index's I/O.

mod cache;
mod directories;
mod git;
mod history;
mod reload;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use self::cache::{Location, LocationReader};
use self::directories::{CODE_EXTENSIONS, Directories};
use self::reload::LoadedState;
use crate::clojure::source::{
    self, FormQuery, Plan, Project, ProjectFile, RenameKind, Seed, SourceFile, TestIndex,
};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn with_path(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self(format!("{}: {error}", path.display()))
    }
}

type Result<T> = std::result::Result<T, Error>;

/// `name` is the file as `:file` metadata has it.
#[derive(Debug, Deserialize)]
pub struct NamedLocation {
    name: String,
    location: Location,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum SourceQuery {
    FindForm {
        file: NamedLocation,
        query: FormQuery,
        is_loaded_position: bool,
    },
    Outline {
        files: Vec<NamedLocation>,
        only_methods: bool,
    },
    NamespaceNames(Vec<Location>),
    VarUsages {
        directories: Directories,
        vars: Vec<String>,
    },
    KeywordUsages {
        directories: Directories,
        keyword: String,
    },
    PlanRename {
        directories: Directories,
        kind: RenameKind,
        old: String,
        new: String,
    },
    ApplyRename {
        directories: Directories,
        plan: Plan,
    },
    ChangedForms {
        directories: Directories,
        revision: String,
    },
    /// The libraries that `Tests` needs among its `libraries`.
    TopLevelLibraries {
        directories: Directories,
        libraries: Vec<NamedLocation>,
    },
    Tests {
        directories: Directories,
        libraries: Vec<NamedLocation>,
        seeds: Vec<Seed>,
    },
    PlanReload(LoadedState),
    StaleNamespaces {
        state: LoadedState,
        roots: Vec<String>,
    },
    RecordBaseline {
        directories: Directories,
        namespaces: Vec<String>,
        start_millis: u64,
    },
    BeginLoad {
        path: PathBuf,
        parent: Option<PathBuf>,
    },
    FinishLoad(PathBuf),
    SetPending(Vec<PathBuf>),
    RecordRedefinitions(Vec<PathBuf>),
    SettleLoads(Vec<PathBuf>),
}

pub fn execute(query: SourceQuery) -> Result<Value> {
    Ok(match query {
        SourceQuery::FindForm { file, query, is_loaded_position } => {
            find_form(file, &query, is_loaded_position)?
        }
        SourceQuery::Outline { files, only_methods } => {
            let files = read_files(files)?;
            let list = if only_methods { source::list_methods } else { source::list_entries };
            let entries = files.iter().flat_map(list);
            let problems = files.iter().filter_map(ProjectFile::describe_error);
            json!({"entries": Vec::from_iter(entries), "problems": Vec::from_iter(problems)})
        }
        SourceQuery::NamespaceNames(locations) => {
            let mut reader = LocationReader::default();
            let read_name = |location| {
                let text = (reader.read_text(location)).inspect_err(
                    |error| tracing::debug!(%error, ?location, "cannot read a source file"),
                );
                SourceFile::read_namespace_name(&text.ok()?)
            };
            json!(Vec::from_iter(locations.iter().map(read_name)))
        }
        SourceQuery::VarUsages { directories, vars } => {
            query_project(&directories, Vec::new(), |it| json!(source::find_var_usages(it, &vars)))?
        }
        SourceQuery::KeywordUsages { directories, keyword } => {
            query_project(&directories, Vec::new(), |it| {
                json!(source::find_keyword_usages(it, &keyword))
            })?
        }
        SourceQuery::PlanRename { directories, kind, old, new } => {
            let scan = directories.scan(&["clj", "cljc", "cljs", "edn"]);
            let plan = source::plan_rename(&Project::new(&scan.files), kind, &old, &new)
                .map_err(|reason| Error(format!("Cannot rename {old} to {new}: {reason}.")))?;
            json!({"value": plan, "problems": scan.list_problems()})
        }
        SourceQuery::ApplyRename { directories, plan } => {
            writer::apply_plan(&directories, &plan)
                .map_err(|reason| Error(format!("The rename was not applied: {reason}.")))?;
            Value::Null
        }
        SourceQuery::ChangedForms { directories, revision } => {
            git::list_changed_forms(&directories, &revision)?
        }
        SourceQuery::TopLevelLibraries { directories, libraries } => {
            query_project(&directories, libraries, |it| {
                json!(source::list_top_level_libraries(it))
            })?
        }
        SourceQuery::Tests { directories, libraries, seeds } => {
            query_project(&directories, libraries, |project| {
                let index = TestIndex::new(project);
                json!({"namespaces": index.list_test_namespaces(), "affected": index.find_affected_tests(&seeds)})
            })?
        }
        SourceQuery::PlanReload(state) => state.plan_reload(),
        SourceQuery::StaleNamespaces { state, roots } => state.find_stale(&roots),
        SourceQuery::RecordBaseline { directories, namespaces, start_millis } => {
            history::record_baseline(&directories, &namespaces, start_millis);
            Value::Null
        }
        SourceQuery::BeginLoad { path, parent } => {
            history::begin_load(&path, parent.as_deref());
            Value::Null
        }
        SourceQuery::FinishLoad(path) => {
            history::finish_load(&path);
            Value::Null
        }
        SourceQuery::SetPending(paths) => {
            history::set_pending(paths);
            Value::Null
        }
        SourceQuery::RecordRedefinitions(paths) => {
            history::record_redefinitions(paths);
            Value::Null
        }
        SourceQuery::SettleLoads(paths) => {
            history::settle_loads(&paths);
            Value::Null
        }
    })
}

fn read_files(files: Vec<NamedLocation>) -> Result<Vec<ProjectFile>> {
    let mut reader = LocationReader::default();
    let read_file = |NamedLocation { name, location }| {
        let source = reader.read_source(&location).map_err(Error::with_path(Path::new(&name)))?;
        let path = if let Location::File { path } = location { path } else { PathBuf::new() };
        Ok(ProjectFile { name, path, source, is_writable: false })
    };
    files.into_iter().map(read_file).collect()
}

/// Runs `query` on the files in `directories`, together with `libraries`.
fn query_project(
    directories: &Directories,
    libraries: Vec<NamedLocation>,
    query: impl FnOnce(&Project) -> Value,
) -> Result<Value> {
    let mut scan = directories.scan(CODE_EXTENSIONS);
    scan.files.extend(read_files(libraries)?);
    let unreadable = scan.files.iter().filter(|it| it.source.error.is_some()).map(|it| &it.name);
    let edited = scan.files.iter().filter(|it| history::is_known_to_differ(it)).map(|it| &it.name);
    Ok(json!({
        "value": query(&Project::new(&scan.files)),
        "edited": Vec::from_iter(edited),
        "problems": scan.list_problems(),
        "unreadable": Vec::from_iter(unreadable),
    }))
}

fn find_form(file: NamedLocation, query: &FormQuery, is_loaded_position: bool) -> Result<Value> {
    let file = read_files(vec![file])?.remove(0);
    let loaded = reload::find_loaded_source(&file.path, &file.source)
        .filter(|loaded| is_loaded_position && !Arc::ptr_eq(loaded, &file.source));
    let form = source::find_form(&file.source, loaded.as_deref(), query);
    let is_version_unknown =
        loaded.is_none() && is_loaded_position && history::is_known_to_differ(&file);
    Ok(
        json!({"form": form, "error": file.describe_error(), "is-version-unknown": is_version_unknown}),
    )
}
