//! Which namespaces a change affects, and the order in which they load.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::file::{DefinitionKind, Role};
use super::project::Project;

/// The state of a namespace in the running JVM, including what macros hide from the index.
#[derive(Debug, Deserialize)]
pub struct LoadedNamespace {
    pub name: String,
    /// The files that its vars came from.
    pub files: Vec<String>,
    /// The namespaces that it has aliases for, or refers vars of.
    pub dependencies: Vec<String>,
}

/// The names that a namespace's source declares.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Declarations<'files> {
    definitions: Vec<&'files str>,
    /// The definitions that are not merely declared.
    bound_names: Vec<&'files str>,
    multimethods: Vec<&'files str>,
    referred_names: Vec<&'files str>,
    /// The libraries that it refers whole, whose names the index does not have.
    referred_libraries: Vec<&'files str>,
    core_exclusions: Vec<&'files str>,
}

impl<'files> Declarations<'files> {
    pub fn new(project: &Project<'files>, name: &str) -> Self {
        let mut declarations = Self::default();
        let Some(namespace) = project.namespaces.get(name) else { return declarations };
        declarations.definitions.extend(namespace.definitions.keys());
        declarations.referred_names.extend(namespace.refers.keys());
        // `namespace.definitions` has only the first of each name, which may be a `declare`.
        let files: BTreeSet<_> = namespace.definitions.values().map(|it| it.file).collect();
        let forms = files.into_iter().flat_map(|file| &project.files[file].source.forms);
        for definition in forms.flat_map(|form| &form.definitions) {
            if definition.kind != DefinitionKind::Declaration {
                declarations.bound_names.push(&definition.name);
            }
            if definition.kind == DefinitionKind::Multimethod {
                declarations.multimethods.push(&definition.name);
            }
        }
        for scope in &namespace.scopes {
            declarations.core_exclusions.extend(scope.core_exclusions.iter().map(|it| &**it));
            for (referred, _) in &scope.refer_all {
                match project.namespaces.get(&**referred) {
                    Some(other) => declarations.referred_names.extend(other.definitions.keys()),
                    None => declarations.referred_libraries.push(referred),
                }
            }
        }
        declarations
    }
}

/// A file that `require` loads, with the files that it loads in turn.
#[derive(Default)]
struct Unit<'files> {
    files: Vec<usize>,
    /// Always required. A cycle among these cannot load.
    requires: BTreeSet<&'files str>,
    /// Required conditionally or by computed name, or used without being required.
    uses: BTreeSet<&'files str>,
}

pub struct LoadGraph<'files> {
    units: BTreeMap<&'files str, Unit<'files>>,
}

impl<'files> LoadGraph<'files> {
    /// `observed_loads(file)` returns the files that `file` loaded when it last ran.
    pub fn new(
        project: &Project<'files>,
        loaded: &'files [LoadedNamespace],
        observed_loads: impl Fn(usize) -> Vec<usize>,
    ) -> Self {
        let indexed =
            project.namespaces.iter().filter_map(|(name, it)| Some((it.main_file?, *name)));
        // A syntax error can hide the `ns` form of a loaded namespace.
        let running =
            loaded.iter().filter_map(|it| Some((project.find_main_file(&it.name)?, &*it.name)));
        let by_main_file: HashMap<_, _> = indexed.chain(running).collect();
        let loaded: HashMap<_, _> = loaded.iter().map(|it| (&*it.name, it)).collect();
        let create_unit = |(main_file, name): (&usize, &&'files str)| {
            let mut unit = Unit::default();
            let known_files = loaded.get(name).into_iter().flat_map(|it| &it.files);
            let mut pending: Vec<_> = known_files.filter_map(|it| project.find_file(it)).collect();
            pending.push(*main_file);
            let mut visited = HashSet::new();
            while let Some(file) = pending.pop() {
                match by_main_file.get(&file) {
                    Some(other) if other != name => _ = unit.uses.insert(other),
                    _ if visited.insert(file) => {
                        pending.extend(unit.add_file(project, file));
                        pending.extend(observed_loads(file));
                    }
                    _ => {}
                }
            }
            // An alias that the source declares is a dependency only if the source requires it.
            let scopes = unit.files.iter().flat_map(|file| &project.files[*file].source.scopes);
            let aliased: HashSet<_> = scopes.flat_map(|it| &it.aliases).map(|it| &it.1).collect();
            let dependencies = loaded.get(name).into_iter().flat_map(|it| &it.dependencies);
            unit.uses.extend(dependencies.filter(|it| !aliased.contains(it)).map(|it| &**it));
            (*name, unit)
        };
        Self { units: by_main_file.iter().map(create_unit).collect() }
    }

    /// Its main file comes first.
    pub fn get_files(&self, namespace: &str) -> &[usize] {
        self.units.get(namespace).map_or(&[], |unit| &unit.files)
    }

    fn list_edges(&self, namespace: &str, with_uses: bool) -> Vec<&'files str> {
        let Some(unit) = self.units.get(namespace) else { return Vec::new() };
        unit.requires.iter().chain(unit.uses.iter().filter(|_| with_uses)).copied().collect()
    }

    /// `namespaces`, and every namespace that depends on one of them.
    pub fn find_dependents<'a>(&self, namespaces: &[&'a str]) -> BTreeSet<&'a str>
    where
        'files: 'a,
    {
        let mut dependents: HashMap<_, Vec<_>> = HashMap::new();
        for name in self.units.keys() {
            for dependency in self.list_edges(name, true) {
                dependents.entry(dependency).or_default().push(*name);
            }
        }
        let get_edges = |name: &str| dependents.get(name).cloned().unwrap_or_default();
        traverse(namespaces, get_edges).order.into_iter().collect()
    }

    /// `namespaces`, and every namespace that one of them depends on.
    pub fn find_dependencies(&self, namespaces: &[&'files str]) -> Vec<&'files str> {
        traverse(namespaces, |name| self.list_edges(name, true)).order
    }

    /// `namespaces` and their dependencies, each after those that it requires. The error is a cycle.
    pub fn sort(&self, namespaces: &[&'files str]) -> Result<Vec<&'files str>, Vec<&'files str>> {
        let preferred = self.find_dependencies(namespaces);
        let Traversal { order, cycle } = traverse(&preferred, |name| self.list_edges(name, false));
        cycle.map_or(Ok(order), Err)
    }
}

impl<'files> Unit<'files> {
    /// Returns the files that `file` loads.
    fn add_file(&mut self, project: &Project<'files>, file: usize) -> Vec<usize> {
        self.files.push(file);
        let mut loaded_files = Vec::new();
        for scope in &project.files[file].source.scopes {
            let namespace = project.get_namespace_name(file, scope);
            for require in &scope.requires {
                let edges =
                    if require.is_conditional { &mut self.uses } else { &mut self.requires };
                edges.insert(&require.namespace);
            }
            self.uses.extend(scope.namespace.as_deref());
            loaded_files.extend(
                scope.loads.iter().filter_map(|it| project.find_loaded_file(namespace, it)),
            );
        }
        let references = project
            .list_file_sites(file)
            .filter(|site| site.occurrence.role == Role::Reference && site.is_compiled());
        let qualifiers = references.filter_map(|site| Some(site.get_text().split_once('/')?.0));
        self.uses.extend(qualifiers.filter(|it| project.namespaces.contains_key(it)));
        loaded_files
    }
}

pub(super) struct Traversal<'a> {
    /// Postorder.
    pub order: Vec<&'a str>,
    /// The first cycle that was met. It starts and ends with the same name.
    pub cycle: Option<Vec<&'a str>>,
}

/// Depth first, with an explicit stack, because a chain of requires has no length limit.
pub(super) fn traverse<'a>(
    roots: &[&'a str],
    get_edges: impl Fn(&str) -> Vec<&'a str>,
) -> Traversal<'a> {
    let mut traversal = Traversal { order: Vec::new(), cycle: None };
    let mut is_finished = HashMap::new();
    let mut stack = vec![("", Vec::from(roots).into_iter())];
    while let Some((name, edges)) = stack.last_mut() {
        let Some(next) = edges.next() else {
            is_finished.insert(*name, true);
            traversal.order.push(*name);
            stack.pop();
            continue;
        };
        match is_finished.get(next) {
            None => {
                is_finished.insert(next, false);
                stack.push((next, get_edges(next).into_iter()));
            }
            Some(false) if traversal.cycle.is_none() => {
                let path = stack.iter().map(|it| it.0).skip_while(|it| *it != next);
                traversal.cycle = Some(path.chain([next]).collect());
            }
            Some(_) => {}
        }
    }
    traversal.order.pop();
    traversal
}
