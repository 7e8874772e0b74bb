//! Decides which namespaces `reload!` loads, and in which order.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::directories::{CODE_EXTENSIONS, Directories, Scan};
use super::history;
use crate::clojure::source::{
    Declarations, Load, LoadGraph, LoadedNamespace, Project, ProjectFile, SourceFile,
    find_differences,
};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LoadedState {
    directories: Directories,
    start_millis: u64,
    /// The loaded namespaces whose source is a file.
    namespaces: Vec<LoadedNamespace>,
    /// The loaded namespaces with no source on the classpath.
    sourceless: Vec<String>,
    /// The namespaces that have opted out of reloading.
    excluded: Vec<String>,
}

impl LoadedState {
    /// Includes the files that namespaces load from outside the classpath.
    fn scan(&self) -> Scan {
        let mut scan = self.directories.scan(CODE_EXTENSIONS);
        let loads = scan.files.iter().flat_map(|it| &it.source.scopes).flat_map(|it| &it.loads);
        let named = loads.filter_map(|load| match load {
            // A file that does not exist fails the load that names it.
            Load::File(path) => fs::canonicalize(path).ok(),
            Load::Resource(_) => None,
        });
        let known = self.namespaces.iter().flat_map(|it| &it.files).map(PathBuf::from);
        let paths: Vec<_> = named.chain(known).chain(history::list_all_children()).collect();
        for path in paths.into_iter().filter(|path| path.is_file()) {
            scan.add_file(&self.directories, &path, path.clone());
        }
        scan
    }

    fn create_graph<'files>(&'files self, project: &Project<'files>) -> LoadGraph<'files> {
        LoadGraph::new(project, &self.namespaces, |file| {
            let children = history::list_children(&project.files[file].path);
            children.iter().filter_map(|it| project.find_file(it.to_str()?)).collect()
        })
    }

    fn list_changed(&self, project: &Project, graph: &LoadGraph) -> Vec<&str> {
        let has_changed = |name: &&str| {
            let files = graph.get_files(name).iter().map(|file| &project.files[*file]);
            let is_deleted = |path: &PathBuf| !path.exists();
            // Every file is visited, so that each unchanged one gets a record.
            let is_stale = |file: &&ProjectFile| {
                history::has_changed(file, self.start_millis)
                    || history::list_children(&file.path).iter().any(is_deleted)
            };
            files.filter(is_stale).count() > 0
        };
        self.namespaces.iter().map(|it| &*it.name).filter(has_changed).collect()
    }

    /// The loaded namespaces that have changed, among `roots` and their dependencies.
    pub fn find_stale(&self, roots: &[String]) -> Value {
        let scan = self.scan();
        let project = Project::new(&scan.files);
        let graph = self.create_graph(&project);
        let used = graph.find_dependencies(&Vec::from_iter(roots.iter().map(|it| &**it)));
        let changed = self.list_changed(&project, &graph).into_iter();
        json!(Vec::from_iter(changed.filter(|name| used.contains(name))))
    }

    pub fn plan_reload(&self) -> Value {
        let scan = self.scan();
        let project = Project::new(&scan.files);
        let graph = self.create_graph(&project);
        let changed = self.list_changed(&project, &graph);
        let sourceless = self.sourceless.iter().map(|it| &**it);
        let deleted: Vec<_> =
            sourceless.filter(|it| history::is_deleted(&self.directories, it)).collect();
        let dependents = graph.find_dependents(&[&changed[..], &deleted].concat());
        let loaded = self.namespaces.iter().map(|it| &it.name);
        let (excluded, affected): (Vec<_>, Vec<_>) = loaded
            .filter(|it| dependents.contains(&***it))
            .partition(|it| self.excluded.contains(it));
        let mut affected: Vec<_> = affected.into_iter().map(|it| &**it).collect();
        affected.sort_unstable();
        let order = match graph.sort(&affected) {
            Ok(order) => order,
            Err(cycle) => return json!({"cycle": cycle, "pending": affected}),
        };
        let list_files = |name| graph.get_files(name).iter().map(|file| &scan.files[*file]);
        let errors: Vec<_> = order
            .iter()
            .flat_map(|it| list_files(it))
            .filter_map(ProjectFile::describe_error)
            .collect();
        let pending: Vec<_> =
            order.into_iter().filter(|it| affected.binary_search(it).is_ok()).collect();
        let describe_step = |name: &&str| {
            let differences = graph.get_files(name).iter().flat_map(|file| {
                find_differences(&project, *file, find_loaded_version(&scan.files[*file]).as_ref())
            });
            json!({
                "name": name,
                "paths": Vec::from_iter(graph.get_files(name).iter().map(|it| scan.files[*it].path.to_string_lossy())),
                "declarations": Declarations::new(&project, name),
                "differences": Vec::from_iter(differences),
            })
        };
        json!({
            "steps": Vec::from_iter(pending.iter().map(describe_step)),
            "pending": pending,
            "deleted": deleted,
            "excluded": excluded,
            "errors": errors,
            "problems": scan.list_problems(),
        })
    }
}

fn find_loaded_version(file: &ProjectFile) -> Option<ProjectFile> {
    Some(ProjectFile { source: find_loaded_source(&file.path, &file.source)?, ..file.clone() })
}

/// Returns `current` itself if that is what was loaded.
pub fn find_loaded_source(path: &Path, current: &Arc<SourceFile>) -> Option<Arc<SourceFile>> {
    let text = history::find_loaded_text(path)?;
    Some(if text == current.text { current.clone() } else { Arc::new(SourceFile::parse(text)) })
}
