//! The positions in source that refer to a var or a keyword.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::file::{DefinitionKind, FormKind, Role};
use super::project::{Project, Site};
use super::syntax::split_symbol;

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Usage {
    /// The var or the keyword that is used.
    pub target: String,
    /// The symbol as it is written.
    pub text: String,
    pub namespace: String,
    pub file: String,
    pub line: u32,
    /// The first and the last line of the top-level form.
    pub form_lines: [u32; 2],
    /// The var that the form defines, or the multimethod that it extends.
    pub owner: Option<String>,
    /// The form is a `defmethod`, or extends a protocol.
    pub is_in_extension: bool,
    pub kind: UsageKind,
    /// The index resolved the symbol. Otherwise it only may mean `target`.
    pub is_certain: bool,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UsageKind {
    /// In a function, whose class refers to the var.
    Compiled,
    /// In code that runs once, while the file loads.
    TopLevel,
    /// In a syntax quote, or looked up by name.
    Template,
    Refer,
    Comment,
}

/// The references to any of `vars`, which are qualified symbols.
pub fn find_var_usages(project: &Project, vars: &[String]) -> Vec<Usage> {
    let mut namespaces_by_name: HashMap<_, Vec<_>> = HashMap::new();
    for (namespace, name) in vars.iter().map(|it| split_symbol(it)) {
        namespaces_by_name.entry(name).or_default().extend(namespace);
    }
    // Most symbols are ruled out by their name, unless `:rename` has given them another.
    let refers = project.namespaces.values().flat_map(|it| it.refers.values());
    let spellings: HashSet<_> = (refers.filter(|it| namespaces_by_name.contains_key(&*it.name)))
        .map(|it| &*it.local_name)
        .chain(namespaces_by_name.keys().copied())
        .collect();
    let find_usage = |site: Site| {
        let is_reference = matches!(site.occurrence.role, Role::Reference | Role::Refer { .. });
        if !is_reference || !spellings.contains(split_symbol(site.get_text()).1) {
            return None;
        }
        let target = project.resolve(&site)?;
        let namespace = (namespaces_by_name.get(target.name)?.iter())
            .find(|namespace| project.may_belong_to(&site, &target, namespace))?;
        let usage = create_usage(project, &site, format!("{namespace}/{}", target.name));
        Some(Usage { is_certain: target.namespace.is_some(), ..usage })
    };
    project.list_sites().filter_map(find_usage).collect()
}

/// `keyword` is qualified, and has no colon.
pub fn find_keyword_usages(project: &Project, keyword: &str) -> Vec<Usage> {
    let (namespace, name) = split_symbol(keyword);
    let is_usage = |site: &Site| {
        project
            .resolve_keyword(site)
            .is_some_and(|it| (Some(it.namespace), it.name) == (namespace, name))
    };
    let sites = project.list_sites().filter(is_usage);
    sites.map(|site| create_usage(project, &site, format!(":{keyword}"))).collect()
}

fn create_usage<'files>(project: &Project<'files>, site: &Site<'files>, target: String) -> Usage {
    let Site { source, form, occurrence, namespace, .. } = *site;
    let kind = match occurrence.role {
        _ if form.kind == FormKind::Comment => UsageKind::Comment,
        Role::Refer { .. } => UsageKind::Refer,
        _ if occurrence.context.is_template => UsageKind::Template,
        _ if occurrence.context.is_deferred => UsageKind::Compiled,
        _ => UsageKind::TopLevel,
    };
    // A type has no var, so its first constructor stands for it.
    let mut definitions = form
        .definitions
        .iter()
        .filter(|it| it.kind != DefinitionKind::Type && !it.name.starts_with("map->"));
    let preceding = definitions.clone().rfind(|it| it.name_span.start <= occurrence.span.start);
    let defined = preceding.or_else(|| definitions.next());
    let extended = || {
        let multimethod = project.resolve(&site.move_to(form.methods.first()?.multimethod))?;
        Some(format!("{}/{}", multimethod.namespace?, multimethod.name))
    };
    Usage {
        target,
        text: site.get_text().to_owned(),
        namespace: namespace.to_owned(),
        file: project.files[site.file].name.clone(),
        line: source.lines.get_line(occurrence.span.start),
        form_lines: [form.span.start, form.span.end - 1].map(|it| source.lines.get_line(it)),
        owner: defined.map(|it| format!("{namespace}/{}", it.name)).or_else(extended),
        is_in_extension: form.kind == FormKind::Definition && form.definitions.is_empty(),
        kind,
        is_certain: true,
    }
}
