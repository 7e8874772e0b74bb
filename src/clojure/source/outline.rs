//! The top-level forms of a file as a list of entries, and how two versions of that list differ.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::file::{DefinitionKind, Form, FormKind};
use super::project::{Project, ProjectFile};
use super::syntax::unescape;

/// A definition, a method, or a form that has neither.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    /// For a method, its multimethod: unqualified if that is neither defined nor referred by name
    /// in the file. For a form, its namespace.
    pub sym: String,
    pub kind: DefinitionKind,
    pub namespace: String,
    pub file: String,
    pub line: u32,
    /// The source of a method's dispatch value, with `::` resolved.
    pub dispatch: Option<String>,
    pub doc: Option<String>,
    pub is_private: bool,
    pub change: Option<Change>,
    #[serde(skip)]
    pub(super) form_index: usize,
    #[serde(skip)]
    digest: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Added,
    Modified,
    Removed,
}

impl Entry {
    pub fn with_change(self, change: Change) -> Self {
        Self { change: Some(change), ..self }
    }

    /// Equal for two versions of one definition. A form has no name, so it has no versions.
    fn get_identity(&self) -> (&str, Option<&str>, u64) {
        let digest = if self.kind == DefinitionKind::Form { self.digest } else { 0 };
        (&self.sym, self.dispatch.as_deref(), digest)
    }
}

/// In source order. Constructors and `comment` forms are left out.
pub fn list_entries(file: &ProjectFile) -> Vec<Entry> {
    list_entries_of(file, |form| form.kind != FormKind::Comment)
}

pub fn list_methods(file: &ProjectFile) -> Vec<Entry> {
    let mut entries = list_entries_of(file, |form| !form.methods.is_empty());
    entries.retain(|entry| entry.kind == DefinitionKind::Method);
    entries
}

fn list_entries_of(file: &ProjectFile, is_included: impl Fn(&Form) -> bool) -> Vec<Entry> {
    let project = Project::new(std::slice::from_ref(file));
    let forms = file.source.forms.iter().enumerate();
    (forms.filter(|(_, form)| file.is_code() && is_included(form)))
        .flat_map(|(index, form)| list_form_entries(&project, index, form))
        .collect()
}

fn list_form_entries(project: &Project, form_index: usize, form: &Form) -> Vec<Entry> {
    use DefinitionKind::{Constructor, Declaration};
    let file = &project.files[0];
    let namespace = project.get_form_namespace(0, form);
    let create_entry = |sym, kind| Entry {
        sym,
        kind,
        namespace: namespace.to_owned(),
        file: file.name.clone(),
        line: file.source.lines.get_line(form.span.start),
        dispatch: None,
        doc: None,
        is_private: false,
        change: None,
        form_index,
        digest: form.digest,
    };
    if form.definitions.iter().all(|it| it.kind == Declaration) && form.methods.is_empty() {
        let is_namespace = form.kind == FormKind::Namespace;
        let kind = if is_namespace { DefinitionKind::Namespace } else { DefinitionKind::Form };
        return vec![create_entry(namespace.to_owned(), kind)];
    }
    let definitions = (form.definitions.iter())
        .filter(|it| !matches!(it.kind, Constructor | Declaration))
        .map(|it| Entry {
            doc: it.doc.map(|span| unescape(file.source.get_text(span))),
            is_private: it.is_private,
            ..create_entry(format!("{namespace}/{}", it.name), it.kind)
        });
    let methods = form.methods.iter().filter_map(|method| {
        let site = project.list_form_sites(0, form_index).next()?.move_to(method.multimethod);
        let target = project.resolve(&site)?;
        let sym = target.namespace.map_or(target.name.into(), |it| format!("{it}/{}", target.name));
        let keyword = (project.list_form_sites(0, form_index))
            .find(|it| it.occurrence.span == method.dispatch)
            .and_then(|it| project.resolve_keyword(&it));
        let dispatch = keyword.map_or_else(
            || file.source.get_text(method.dispatch).to_owned(),
            |it| format!(":{}/{}", it.namespace, it.name),
        );
        Some(Entry { dispatch: Some(dispatch), ..create_entry(sym, DefinitionKind::Method) })
    });
    definitions.chain(methods).collect()
}

/// The entries that differ, each with its `change`. One that only moved has not changed.
pub fn compare_entries(old: &[Entry], new: &[Entry]) -> Vec<Entry> {
    let (old_digests, new_digests) = (group_digests(old), group_digests(new));
    let mut changed = BTreeMap::new();
    for entry in old.iter().chain(new) {
        let identity = entry.get_identity();
        let change = match (old_digests.get(&identity), new_digests.get(&identity)) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            (before, after) if before == after => continue,
            _ => Change::Modified,
        };
        changed.insert(identity, entry.clone().with_change(change));
    }
    let mut changed: Vec<_> = changed.into_values().collect();
    changed.sort_by(|left, right| (&left.file, left.line).cmp(&(&right.file, right.line)));
    changed
}

fn group_digests(entries: &[Entry]) -> HashMap<(&str, Option<&str>, u64), Vec<u64>> {
    let mut digests: HashMap<_, Vec<_>> = HashMap::new();
    entries.iter().for_each(|it| digests.entry(it.get_identity()).or_default().push(it.digest));
    digests
}
