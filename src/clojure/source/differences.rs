//! The ways in which reloading a file can differ from loading it in a fresh JVM, as far as its
//! source shows them.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::file::{DefinitionKind, Form, FormKind, Role, SourceFile};
use super::load_order::traverse;
use super::outline::{Change, compare_entries, list_entries};
use super::project::{Project, ProjectFile, Site};
use super::syntax::split_symbol;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub sym: String,
    pub file: String,
    pub line: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceKind {
    UsedBeforeDefinition,
    MissingRequire,
    ChangedDefonce,
    RemovedSideEffect,
    /// A difference only if something still holds the previous function.
    ChangedFunction,
}

/// `loaded` is the version of `file` that the JVM had before, if that is known.
pub fn find_differences(
    project: &Project,
    file: usize,
    loaded: Option<&ProjectFile>,
) -> Vec<Difference> {
    let mut seen = HashSet::new();
    let mut closures = HashMap::new();
    let references = project.list_file_sites(file).filter(|site| {
        let is_reference = site.occurrence.role == Role::Reference;
        is_reference && site.is_compiled() && !site.occurrence.context.may_be_local
    });
    let mut differences: Vec<_> = references
        .filter_map(|site| {
            let (kind, sym) = check_reference(project, &site, &mut closures)?;
            let line = site.source.lines.get_line(site.occurrence.span.start);
            let file = project.files[file].name.clone();
            seen.insert(sym.clone()).then_some(Difference { kind, sym, file, line })
        })
        .collect();
    let file = &project.files[file];
    match loaded {
        Some(loaded) if loaded.source.text == file.source.text => {}
        Some(loaded) => differences.extend(compare_versions(loaded, file)),
        None => {
            let functions =
                list_entries(file).into_iter().filter(|it| it.kind == DefinitionKind::Function);
            let kind = DifferenceKind::ChangedFunction;
            differences.extend(functions.map(|it| Difference {
                kind,
                sym: it.sym,
                file: it.file,
                line: it.line,
            }));
        }
    }
    differences
}

/// `closures` caches the namespaces that each one requires, directly or not.
fn check_reference<'files>(
    project: &Project<'files>,
    site: &Site<'files>,
    closures: &mut HashMap<&'files str, HashSet<&'files str>>,
) -> Option<(DifferenceKind, String)> {
    let target = project.resolve(site)?;
    let Some(namespace) = target.namespace.as_deref() else {
        let sym = || format!("{}/{}", site.namespace, target.name);
        return target.excludes_own.then(|| (DifferenceKind::UsedBeforeDefinition, sym()));
    };
    let sym = || format!("{namespace}/{}", target.name);
    if namespace == site.namespace {
        let defined = project.find_definition(namespace, target.name)?;
        let is_early = defined.file == site.file && site.form.span.start < defined.form.span.start;
        return is_early.then(|| (DifferenceKind::UsedBeforeDefinition, sym()));
    }
    project.namespaces.get(namespace)?.main_file?;
    let list_requires = |name: &str| {
        let scopes = project.namespaces.get(name).into_iter().flat_map(|it| &it.scopes);
        let mut required: Vec<_> =
            scopes.clone().flat_map(|it| &it.requires).map(|it| &*it.namespace).collect();
        let loads =
            scopes.flat_map(|it| &it.loads).filter_map(|it| project.find_loaded_file(name, it));
        required.extend(loads.filter_map(|file| project.files[file].source.get_namespace()));
        required
    };
    let required = (closures.entry(site.namespace))
        .or_insert_with(|| traverse(&[site.namespace], list_requires).order.into_iter().collect());
    (!required.contains(namespace)).then(|| (DifferenceKind::MissingRequire, sym()))
}

fn compare_versions(old: &ProjectFile, new: &ProjectFile) -> Vec<Difference> {
    let changes = compare_entries(&list_entries(old), &list_entries(new)).into_iter();
    let find_difference = |entry: super::Entry| {
        let kind = match entry.change? {
            Change::Modified if new.source.forms[entry.form_index].kind == FormKind::Once => {
                DifferenceKind::ChangedDefonce
            }
            Change::Modified if entry.kind == DefinitionKind::Function => {
                DifferenceKind::ChangedFunction
            }
            Change::Removed
                if has_lasting_effect(
                    &old.source,
                    &old.source.forms[entry.form_index],
                    &new.source,
                ) =>
            {
                DifferenceKind::RemovedSideEffect
            }
            _ => return None,
        };
        Some(Difference { kind, sym: entry.sym, file: entry.file, line: entry.line })
    };
    changes.filter_map(find_difference).collect()
}

/// Whether `form`, which `old` has and `new` lacks, can have left state that a reload keeps.
fn has_lasting_effect(old: &SourceFile, form: &Form, new: &SourceFile) -> bool {
    fn get_start<'file>(file: &'file SourceFile, form: &Form) -> Vec<&'file str> {
        file.occurrences[form.occurrences.clone()]
            .iter()
            .take(2)
            .map(|it| file.get_text(it.span))
            .collect()
    }
    let start = get_start(old, form);
    form.kind == FormKind::Effect
        && match split_symbol(start.first().unwrap_or(&"assert")).1 {
            "require" | "use" | "import" | "refer" | "alias" | "load" | "load-file" | "set!"
            | "assert" | "print" | "println" | "prn" | "use-fixtures" | "run-tests" => false,
            // A spec replaces the spec of the same name.
            "def" | "fdef" => !new.forms.iter().any(|other| get_start(new, other) == start),
            _ => true,
        }
}
