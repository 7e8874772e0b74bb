//! `ns`, and the functions that its clauses stand for.

use super::super::file::{FormKind, Load, Refer, Require, Role, Scope, join_prefixes};
use super::super::syntax::{Node, NodeKind, split_symbol};
use super::Analyzer;

impl Analyzer<'_> {
    /// Returns false if `operator` does not change or load a namespace.
    pub(super) fn walk_namespace_form(&mut self, operator: &str, arguments: &[Node]) -> bool {
        let text = self.text;
        let quoted = || arguments.iter().map(|it| it.get_quoted(text).unwrap_or(it));
        let is_literal = |node: &Node| {
            node.get_quoted(text).is_some()
                || matches!(node.kind, NodeKind::Keyword | NodeKind::String)
        };
        let first_quoted = arguments.first().and_then(|it| it.get_quoted(text));
        match (operator, arguments) {
            ("ns", [name, clauses @ ..]) if name.kind == NodeKind::Symbol => {
                self.enter_namespace(name, true);
                clauses.iter().for_each(|clause| self.walk_clause(clause));
            }
            ("in-ns", _) if let Some(name) = first_quoted => self.enter_namespace(name, false),
            ("alias", [_, namespace])
                if let (Some(alias), Some(namespace)) =
                    (first_quoted, namespace.get_quoted(text)) =>
            {
                self.record(namespace.span, Role::Namespace { prefix: None });
                let [alias, namespace] = [alias, namespace].map(|it| it.span.slice(text).into());
                self.get_scope().aliases.push((alias, namespace));
            }
            ("requiring-resolve" | "resolve" | "find-var", [_])
                if let Some(symbol) = first_quoted
                    && let Some((Some(namespace), _)) =
                        symbol.get_symbol(text).map(split_symbol) =>
            {
                if operator == "requiring-resolve" {
                    self.add_require(namespace.to_owned());
                }
                // The var need not exist when this form compiles, as in a syntax quote.
                let index = self.record(symbol.span, Role::Reference) as usize;
                self.occurrences[index].context.is_template = true;
            }
            ("import", _) => self.walk_directive(operator, &quoted().collect::<Vec<_>>()),
            ("require" | "use" | "load" | "load-file", _) => {
                let (literals, computed): (Vec<_>, Vec<_>) =
                    arguments.iter().zip(quoted()).partition(|(it, _)| is_literal(it));
                self.walk_directive(operator, &literals.iter().map(|it| it.1).collect::<Vec<_>>());
                computed.into_iter().for_each(|(it, _)| self.walk(it));
            }
            ("refer" | "refer-clojure", _) if arguments.iter().all(is_literal) => {
                self.walk_directive(operator, &quoted().collect::<Vec<_>>());
            }
            _ => return false,
        }
        true
    }

    fn get_scope(&mut self) -> &mut Scope {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    fn enter_namespace(&mut self, name: &Node, is_declared: bool) {
        self.walk_all(&name.metadata);
        self.record(name.span, Role::Namespace { prefix: None });
        if self.runs_at_load() && self.depth == 1 {
            self.set_form_kind(FormKind::Namespace);
            let namespace = Some(name.span.slice(self.text).to_owned());
            self.scopes.push(Scope { namespace, is_declared, ..Scope::default() });
            self.functions.clear();
        }
    }

    fn walk_clause(&mut self, clause: &Node) {
        match &clause.children[..] {
            [head, arguments @ ..] if clause.is_sequential() => {
                let directive = head.span.slice(self.text).trim_start_matches(':');
                self.walk_directive(directive, &arguments.iter().collect::<Vec<_>>());
            }
            _ => self.walk_quoted(clause),
        }
    }

    fn walk_directive(&mut self, directive: &str, arguments: &[&Node]) {
        let text = self.text;
        match (directive, arguments) {
            ("require" | "use", _) => {
                arguments.iter().for_each(|it| self.walk_libspec(it, None, directive == "use"));
            }
            ("import", _) => arguments.iter().for_each(|it| self.walk_import(it)),
            ("refer", [namespace, options @ ..]) => {
                let namespace = self.record(namespace.span, Role::Namespace { prefix: None });
                self.walk_options(namespace, options, true);
            }
            ("refer-clojure", _) => {
                let names = match find_option(text, arguments, ":exclude") {
                    Some(excluded) => &excluded.children[..],
                    None => &[],
                };
                let names = names.iter().map(|it| it.span.slice(text).to_owned());
                self.get_scope().core_exclusions.extend(names);
            }
            ("load" | "load-file", _) if self.runs_at_load() => {
                let create = if directive == "load" { Load::Resource } else { Load::File };
                let paths = arguments.iter().filter_map(|it| it.get_string(text));
                self.get_scope().loads.extend(paths.map(create));
            }
            _ => arguments.iter().for_each(|it| self.walk_quoted(it)),
        }
    }

    fn add_require(&mut self, namespace: String) {
        if self.runs_at_load() {
            let is_conditional = self.depth > 1;
            self.get_scope().requires.push(Require { namespace, is_conditional });
        }
    }

    fn walk_libspec(&mut self, libspec: &Node, prefix: Option<u32>, is_use: bool) {
        let (name, rest) = match &libspec.children[..] {
            [name, rest @ ..] if libspec.is_sequential() => (name, rest),
            _ => (libspec, &[][..]),
        };
        if name.kind != NodeKind::Symbol {
            return;
        }
        if rest.first().is_some_and(|it| it.kind != NodeKind::Keyword) {
            let prefix = Some(self.record(name.span, Role::Prefix { prefix }));
            return rest.iter().for_each(|it| self.walk_libspec(it, prefix, is_use));
        }
        let namespace = self.record(name.span, Role::Namespace { prefix });
        let options: Vec<_> = rest.iter().collect();
        let has_option = |key| find_option(self.text, &options, key).is_some();
        if is_use || has_option(":as") || !has_option(":as-alias") {
            self.add_require(join_prefixes(self.text, &self.occurrences, namespace));
        }
        self.walk_options(namespace, &options, is_use);
    }

    /// `index` is the occurrence of the namespace that `options` apply to.
    fn walk_options(&mut self, index: u32, options: &[&Node], is_use: bool) {
        let text = self.text;
        let namespace = join_prefixes(text, &self.occurrences, index);
        let get_option = |key| find_option(text, options, key);
        for alias in [":as", ":as-alias"].into_iter().filter_map(get_option) {
            self.get_scope().aliases.push((alias.span.slice(text).to_owned(), namespace.clone()));
        }
        let selection = get_option(":refer").or(get_option(":only"));
        let mut record_names = |names: Option<&Node>, step| -> Vec<_> {
            let names = names.iter().flat_map(|it| it.children.iter().step_by(step));
            let record = |name: &Node| {
                self.record(name.span, Role::Refer { namespace: index });
                name.span.slice(text)
            };
            names.map(record).collect()
        };
        let selected = record_names(selection, 1);
        let mut excluded = record_names(get_option(":exclude"), 1);
        let originals = record_names(get_option(":rename"), 2);
        let new_names = get_option(":rename").into_iter().flat_map(|it| &it.children);
        let new_names = new_names.skip(1).step_by(2).map(|it| it.span.slice(text));
        let renamed: Vec<_> = new_names.zip(originals.iter().copied()).collect();
        excluded.extend(originals);

        self.renamed.extend(renamed.iter().copied());
        let unchanged = selected.into_iter().filter(|it| !excluded.contains(it)).map(|it| (it, it));
        for (local_name, name) in unchanged.chain(renamed) {
            self.add_refer(local_name, &namespace, name, false);
        }
        if selection.map_or(is_use, |it| it.get_keyword(text) == Some(":all")) {
            let excluded = excluded.into_iter().map(str::to_owned).collect();
            self.get_scope().refer_all.push((namespace, excluded));
        }
    }

    fn add_refer(&mut self, local_name: &str, namespace: &str, name: &str, is_class: bool) {
        let [local_name, namespace, name] = [local_name, namespace, name].map(str::to_owned);
        self.get_scope().refers.push(Refer { local_name, namespace, name, is_class });
    }

    fn walk_import(&mut self, import: &Node) {
        let text = self.text;
        if let Some((package, name)) = import.get_symbol(text).and_then(|it| it.rsplit_once('.')) {
            self.record(import.span, Role::Reference);
            self.add_refer(name, package, name, true);
        } else if let [package_name, classes @ ..] = &import.children[..] {
            let package = self.record(package_name.span, Role::Package);
            for class in classes {
                self.record(class.span, Role::Import { package });
                let name = class.span.slice(text);
                self.add_refer(name, package_name.span.slice(text), name, true);
            }
        }
    }
}

fn find_option<'node>(text: &str, options: &[&'node Node], key: &str) -> Option<&'node Node> {
    options.windows(2).find(|it| it[0].get_keyword(text) == Some(key)).map(|it| it[1])
}
