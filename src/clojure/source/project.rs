//! A set of files, and the namespaces that they make up together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{Definition, Form, FormKind, Load, Occurrence, Refer, Scope, SourceFile};

#[derive(Debug, Clone)]
pub struct ProjectFile {
    /// As `:file` metadata has it: relative to the classpath, or else absolute.
    pub name: String,
    pub path: PathBuf,
    pub source: Arc<SourceFile>,
    pub is_writable: bool,
}

impl ProjectFile {
    /// ClojureScript and EDN files are only searched for mentions.
    pub fn is_code(&self) -> bool {
        !self.name.ends_with(".cljs") && !self.name.ends_with(".edn")
    }

    pub fn describe_error(&self) -> Option<String> {
        self.source.describe_error(&self.name).filter(|_| self.is_code())
    }
}

/// The union of a namespace's scopes. A file that another one loads uses its aliases.
#[derive(Default)]
pub(super) struct Namespace<'files> {
    /// The file that `require` loads.
    pub main_file: Option<usize>,
    pub scopes: Vec<&'files Scope>,
    pub refers: HashMap<&'files str, &'files Refer>,
    /// The first definition of each name.
    pub definitions: HashMap<&'files str, Defined<'files>>,
}

#[derive(Clone, Copy)]
pub(super) struct Defined<'files> {
    pub file: usize,
    pub form: &'files Form,
    pub definition: &'files Definition,
}

/// An occurrence, with what surrounds it.
#[derive(Clone, Copy)]
pub(super) struct Site<'files> {
    pub file: usize,
    pub source: &'files SourceFile,
    pub form_index: usize,
    pub form: &'files Form,
    pub namespace: &'files str,
    pub occurrence: &'files Occurrence,
}

impl<'files> Site<'files> {
    pub fn get_text(&self) -> &'files str {
        self.source.get_text(self.occurrence.span)
    }

    /// Whether the compiler must resolve it when the file loads.
    pub fn is_compiled(&self) -> bool {
        !self.occurrence.context.is_template && self.form.kind != FormKind::Comment
    }

    /// Another occurrence of the same form.
    pub fn move_to(&self, index: usize) -> Self {
        Self { occurrence: &self.source.occurrences[index], ..*self }
    }
}

pub struct Project<'files> {
    pub files: &'files [ProjectFile],
    pub(super) namespaces: HashMap<&'files str, Namespace<'files>>,
    /// Each namespace under the name of its Java package.
    pub(super) packages: HashMap<String, &'files str>,
    by_name: HashMap<&'files str, usize>,
    by_path: HashMap<&'files Path, usize>,
    /// For each file, the namespace that is current when it starts to load.
    initial_namespaces: Vec<&'files str>,
}

/// The path of a namespace's file, without the extension.
pub fn to_resource_stem(namespace: &str) -> String {
    namespace.replace('-', "_").replace('.', "/")
}

/// The stem that `(load path)` loads in `namespace`.
pub(super) fn to_loaded_stem(namespace: &str, path: &str) -> String {
    let stem = to_resource_stem(namespace);
    let directory = stem.rsplit_once('/').filter(|_| !path.starts_with('/')).map_or("", |it| it.0);
    let mut segments = Vec::new();
    for segment in directory.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

impl<'files> Project<'files> {
    pub fn new(files: &'files [ProjectFile]) -> Self {
        let indexed = || files.iter().enumerate();
        let mut project = Self {
            files,
            namespaces: HashMap::new(),
            packages: HashMap::new(),
            by_name: indexed().map(|(index, file)| (&*file.name, index)).collect(),
            by_path: indexed().map(|(index, file)| (&*file.path, index)).collect(),
            initial_namespaces: vec!["user"; files.len()],
        };
        for file in project.list_code_files() {
            for scope in &files[file].source.scopes {
                let namespace = project.get_namespace_name(file, scope);
                for load in &scope.loads {
                    if let Some(loaded) = project.find_loaded_file(namespace, load) {
                        project.initial_namespaces[loaded] = namespace;
                    }
                }
            }
        }
        project.list_code_files().for_each(|file| project.add_file(file));
        project.packages =
            project.namespaces.keys().map(|it| (it.replace('-', "_"), *it)).collect();
        project
    }

    fn add_file(&mut self, file: usize) {
        let source = &*self.files[file].source;
        for scope in &source.scopes {
            let name = self.get_namespace_name(file, scope);
            let main_file = self.find_resource(&to_resource_stem(name));
            let namespace = self.namespaces.entry(name).or_default();
            namespace.main_file = main_file;
            namespace.scopes.push(scope);
            namespace.refers.extend(scope.refers.iter().map(|it| (&*it.local_name, it)));
        }
        for form in source.forms.iter().filter(|form| !form.definitions.is_empty()) {
            let name = self.get_namespace_name(file, &source.scopes[form.scope]);
            let definitions = &mut self.namespaces.entry(name).or_default().definitions;
            for definition in &form.definitions {
                definitions.entry(&definition.name).or_insert(Defined { file, form, definition });
            }
        }
    }

    pub(super) fn list_code_files(&self) -> impl Iterator<Item = usize> + use<'files> {
        let files = self.files;
        (0..files.len()).filter(move |index| files[*index].is_code())
    }

    pub(super) fn get_namespace_name(&self, file: usize, scope: &'files Scope) -> &'files str {
        scope.namespace.as_deref().unwrap_or(self.initial_namespaces[file])
    }

    pub(super) fn get_form_namespace(&self, file: usize, form: &Form) -> &'files str {
        self.get_namespace_name(file, &self.files[file].source.scopes[form.scope])
    }

    /// By its name on the classpath, or by its canonical path.
    pub fn find_file(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).or_else(|| self.by_path.get(Path::new(name))).copied()
    }

    pub(super) fn find_resource(&self, stem: &str) -> Option<usize> {
        ["clj", "cljc"].iter().find_map(|extension| self.find_file(&format!("{stem}.{extension}")))
    }

    pub fn find_main_file(&self, namespace: &str) -> Option<usize> {
        self.find_resource(&to_resource_stem(namespace))
    }

    pub(super) fn find_loaded_file(&self, namespace: &str, load: &Load) -> Option<usize> {
        match load {
            Load::Resource(path) => self.find_resource(&to_loaded_stem(namespace, path)),
            Load::File(path) => {
                let suffix = path.trim_start_matches("./");
                self.files.iter().position(|file| file.path.ends_with(suffix))
            }
        }
    }

    pub(super) fn find_definition(&self, namespace: &str, name: &str) -> Option<Defined<'files>> {
        self.namespaces.get(namespace)?.definitions.get(name).copied()
    }

    pub(super) fn list_form_sites(
        &self,
        file: usize,
        form_index: usize,
    ) -> impl Iterator<Item = Site<'files>> + use<'files> {
        let source = &*self.files[file].source;
        let form = &source.forms[form_index];
        let namespace = self.get_form_namespace(file, form);
        (source.occurrences[form.occurrences.clone()].iter()).map(move |occurrence| Site {
            file,
            source,
            form_index,
            form,
            namespace,
            occurrence,
        })
    }

    pub(super) fn list_file_sites(&self, file: usize) -> impl Iterator<Item = Site<'files>> {
        (0..self.files[file].source.forms.len())
            .flat_map(move |form| self.list_form_sites(file, form))
    }

    pub(super) fn list_sites(&self) -> impl Iterator<Item = Site<'files>> {
        self.list_code_files().flat_map(|file| self.list_file_sites(file))
    }
}
