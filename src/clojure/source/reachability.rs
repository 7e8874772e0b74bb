//! Which forms define tests, and which of those can reach a definition.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::file::{DefinitionKind, Form, FormKind, Role};
use super::load_order::LoadGraph;
use super::project::{Project, Site};
use super::resolution::Target;
use super::syntax::split_symbol;

/// The indexes of a file and of one of its forms.
type FormId = (usize, usize);

/// A changed var, method or form. `sym` is a namespace if it is unqualified.
#[derive(Debug, Deserialize)]
pub struct Seed {
    pub sym: String,
    pub file: Option<String>,
    /// Absent if the form is gone, or is `ns`.
    pub line: Option<u32>,
}

/// A test, or a namespace whose tests have no names in its source.
#[derive(Debug, Serialize)]
pub struct Test {
    pub sym: String,
    pub kind: DefinitionKind,
    pub file: String,
    pub line: u32,
}

/// The namespaces outside `project` whose macros may define its tests.
pub fn list_top_level_libraries(project: &Project) -> BTreeSet<String> {
    let mut libraries = BTreeSet::new();
    for file in project.list_code_files() {
        for form in 0..project.files[file].source.forms.len() {
            let Some(head) = project.list_form_sites(file, form).next() else { continue };
            let Some(target) = project.resolve(&head) else { continue };
            match target.namespace {
                Some(namespace) => _ = libraries.insert(namespace.into_owned()),
                None => libraries.extend(
                    project.list_referred_whole(head.namespace, target.name).map(str::to_owned),
                ),
            }
        }
    }
    let is_builtin = |name: &str| matches!(name, "clojure.core" | "clojure.test");
    libraries.retain(|name| !project.namespaces.contains_key(&**name) && !is_builtin(name));
    libraries
}

pub struct TestIndex<'project, 'files> {
    project: &'project Project<'files>,
    references_by_name: HashMap<&'files str, Vec<(Site<'files>, Target<'files>)>>,
    test_forms: BTreeSet<FormId>,
}

impl<'project, 'files> TestIndex<'project, 'files> {
    pub fn new(project: &'project Project<'files>) -> Self {
        let mut references_by_name: HashMap<_, Vec<_>> = HashMap::new();
        let sites = project.list_sites().filter(|site| {
            matches!(site.occurrence.role, Role::Reference | Role::Quoted)
                && !matches!(site.form.kind, FormKind::Comment | FormKind::Namespace)
        });
        for (site, target) in sites.filter_map(|site| Some((site, project.resolve(&site)?))) {
            references_by_name.entry(target.name).or_default().push((site, target));
        }
        let mut index = Self { project, references_by_name, test_forms: BTreeSet::new() };
        index.test_forms = index.find_test_forms();
        index
    }

    fn list_forms(&self) -> impl Iterator<Item = FormId> {
        let count_forms = |file: usize| self.project.files[file].source.forms.len();
        self.project
            .list_code_files()
            .flat_map(move |file| (0..count_forms(file)).map(move |form| (file, form)))
    }

    fn get_form(&self, (file, form): FormId) -> &'files Form {
        &self.project.files[file].source.forms[form]
    }

    fn get_namespace(&self, id: FormId) -> &'files str {
        self.project.get_form_namespace(id.0, self.get_form(id))
    }

    fn list_references(&self, namespace: &str, name: &str) -> impl Iterator<Item = &Site<'files>> {
        (self.references_by_name.get(name).into_iter().flatten())
            .filter(move |(site, target)| self.project.may_belong_to(site, target, namespace))
            .map(|(site, _)| site)
    }

    fn list_defined(
        &self,
        id: FormId,
    ) -> impl Iterator<Item = (&'files str, &'files str)> + use<'files> {
        let namespace = self.get_namespace(id);
        self.get_form(id).definitions.iter().map(move |it| (namespace, &*it.name))
    }

    /// A form defines a test if, while it loads, it sets a var's `:test` metadata, or calls a macro
    /// or a function that does.
    fn find_test_forms(&self) -> BTreeSet<FormId> {
        let mut test_forms = BTreeSet::new();
        let mut definers = ["deftest", "deftest-", "with-test", "set-test"]
            .map(|it| ("clojure.test", it))
            .to_vec();
        for id in self.list_forms() {
            let form = self.get_form(id);
            let is_metadata = |site: Site| {
                let precedes = |it: &super::file::Definition| {
                    it.kind == DefinitionKind::Function || site.occurrence.span < it.name_span
                };
                site.get_text() == ":test"
                    && !site.occurrence.context.is_deferred
                    && form.definitions.first().is_none_or(precedes)
            };
            if form
                .definitions
                .iter()
                .any(|it| it.kind == DefinitionKind::Test || it.name == "test-ns-hook")
                || (form.has_test_key && self.project.list_form_sites(id.0, id.1).any(is_metadata))
            {
                test_forms.insert(id);
            } else if form.has_test_key && is_callable(form) {
                definers.extend(self.list_defined(id));
            }
        }
        let mut visited = HashSet::new();
        while let Some((namespace, name)) = definers.pop() {
            for site in self.list_references(namespace, name) {
                let id = (site.file, site.form_index);
                if !site.occurrence.context.is_deferred {
                    test_forms.insert(id);
                } else if is_callable(site.form) && visited.insert(id) {
                    definers.extend(self.list_defined(id));
                }
            }
        }
        test_forms
    }

    /// The namespaces that define a test.
    pub fn list_test_namespaces(&self) -> BTreeSet<&'files str> {
        self.test_forms.iter().map(|id| self.get_namespace(*id)).collect()
    }

    /// Every test that can reach one of `seeds`. It may include tests that do not.
    pub fn find_affected_tests(&self, seeds: &[Seed]) -> Vec<Test> {
        let mut pending = Vec::new();
        // Code that runs for its side effects can affect any namespace that requires its own.
        let mut tainted = BTreeSet::new();
        for seed in seeds {
            let (namespace, name) = split_symbol(&seed.sym);
            let file = seed.file.as_ref().and_then(|it| self.project.find_file(it));
            let defined = namespace.and_then(|it| self.project.find_definition(it, name));
            let forms_before = pending.len();
            if let Some((file, line)) = file.zip(seed.line) {
                let source = &self.project.files[file].source;
                let is_on_line = |form: &Form| {
                    (source.lines.get_line(form.span.start)..=source.lines.get_line(form.span.end))
                        .contains(&line)
                };
                let forms = source.forms.iter().enumerate().filter(|(_, form)| is_on_line(form));
                pending.extend(forms.map(|(form, _)| (file, form)));
            }
            if let Some(namespace) = namespace {
                pending.extend(
                    self.list_references(namespace, name).map(|it| (it.file, it.form_index)),
                );
                if let Some(defined) = defined {
                    let forms = &self.project.files[defined.file].source.forms;
                    pending.push((
                        defined.file,
                        forms.partition_point(|it| it.span < defined.form.span),
                    ));
                } else if seed.line.is_none() {
                    tainted
                        .extend(file.and_then(|it| self.project.files[it].source.get_namespace()));
                }
            } else if pending.len() == forms_before {
                pending.extend(self.list_forms().filter(|id| self.get_namespace(*id) == name));
                tainted.insert(name);
            }
        }

        let (mut affected, mut affected_vars) = (HashSet::new(), HashSet::new());
        while let Some(id) = pending.pop() {
            if self.get_form(id).kind == FormKind::Comment || !affected.insert(id) {
                continue;
            }
            let (vars, has_side_effects) = self.list_provided(id);
            tainted.extend(has_side_effects.then(|| self.get_namespace(id)));
            for (namespace, name) in vars.into_iter().filter(|it| affected_vars.insert(*it)) {
                pending.extend(
                    self.list_references(namespace, name).map(|it| (it.file, it.form_index)),
                );
            }
        }
        let graph = LoadGraph::new(self.project, &[], |_| Vec::new());
        let tainted = graph.find_dependents(&Vec::from_iter(tainted));
        let is_affected =
            |id: &&FormId| affected.contains(*id) || tainted.contains(self.get_namespace(**id));
        self.test_forms.iter().filter(is_affected).flat_map(|id| self.describe_tests(*id)).collect()
    }

    /// The vars whose behaviour depends on a form, and whether it has side effects beyond them.
    fn list_provided(&self, id: FormId) -> (Vec<(&'files str, &'files str)>, bool) {
        let form = self.get_form(id);
        let mut vars: Vec<_> = self.list_defined(id).collect();
        let Some(head) = self.project.list_form_sites(id.0, id.1).next() else {
            return (vars, false);
        };
        let find_definition = |site: &Site<'files>| {
            let target = self.project.resolve(site)?;
            self.project.find_definition(&target.namespace?, target.name)
        };
        // A macro that defines a var may also register it.
        let is_custom = head.occurrence.role == Role::Reference
            && !self.test_forms.contains(&id)
            && find_definition(&head).is_some_and(|it| it.definition.kind == DefinitionKind::Macro);
        let mut has_side_effects =
            is_custom || (form.kind == FormKind::Effect && !self.test_forms.contains(&id));
        let extended =
            form.methods.iter().map(|it| it.multimethod).chain(form.protocols.iter().copied());
        let mut shared: Vec<_> =
            extended.map(|index| find_definition(&head.move_to(index))).collect();
        if has_side_effects {
            let referenced =
                self.project.list_form_sites(id.0, id.1).map(|site| find_definition(&site));
            shared.extend(
                referenced
                    .filter(|it| it.is_some_and(|it| it.definition.kind == DefinitionKind::Value)),
            );
        }
        has_side_effects |= form.definitions.is_empty() && shared.iter().any(Option::is_none);
        for defined in shared.into_iter().flatten() {
            let namespace = self.project.get_form_namespace(defined.file, defined.form);
            vars.extend(defined.form.definitions.iter().map(|it| (namespace, &*it.name)));
        }
        (vars, has_side_effects)
    }

    fn describe_tests(&self, id: FormId) -> Vec<Test> {
        let file = &self.project.files[id.0];
        let line = file.source.lines.get_line(self.get_form(id).span.start);
        let create_test = |sym, kind| Test { sym, kind, file: file.name.clone(), line };
        let names: Vec<_> =
            self.list_defined(id).filter(|(_, name)| *name != "test-ns-hook").collect();
        if names.is_empty() {
            return vec![create_test(self.get_namespace(id).to_owned(), DefinitionKind::Namespace)];
        }
        let describe =
            |(namespace, name)| create_test(format!("{namespace}/{name}"), DefinitionKind::Test);
        names.into_iter().map(describe).collect()
    }
}

fn is_callable(form: &Form) -> bool {
    form.definitions
        .iter()
        .any(|it| matches!(it.kind, DefinitionKind::Macro | DefinitionKind::Function))
}
