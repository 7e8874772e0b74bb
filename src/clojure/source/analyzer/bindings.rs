//! The forms that bind locals, and destructuring.

use super::super::file::{Local, Role};
use super::super::position::Span;
use super::super::syntax::{Node, NodeKind, split_symbol};
use super::Analyzer;

impl Analyzer<'_> {
    /// Ends, at the last of `nodes`, the scope of the locals that `walk` binds.
    pub(super) fn with_scope(&mut self, nodes: &[Node], walk: impl FnOnce(&mut Self)) {
        let outer_count = self.bound.len();
        walk(self);
        for index in self.bound.drain(outer_count..) {
            let local = &mut self.locals[index as usize];
            local.visible.end = nodes.last().map_or(0, |last| last.span.end);
            self.bound_by_name.get_mut(local.name.slice(self.text)).and_then(Vec::pop);
        }
    }

    fn add_local(&mut self, name: Span) -> u32 {
        let local = self.locals.len() as u32;
        self.locals.push(Local { name, visible: name });
        self.bound.push(local);
        self.bound_by_name.entry(name.slice(self.text)).or_default().push(local);
        local
    }

    pub(super) fn bind(&mut self, pattern: &Node) {
        match pattern.kind {
            NodeKind::Symbol => {
                self.walk_all(&pattern.metadata);
                let local = self.add_local(pattern.span);
                self.record(pattern.span, Role::Local { local });
            }
            NodeKind::Vector => {
                self.walk_all(&pattern.metadata);
                let mut is_schema = false;
                for item in &pattern.children {
                    // Schema and Malli annotate a parameter as `name :- type`.
                    if is_schema {
                        self.walk(item)
                    } else {
                        self.bind(item)
                    }
                    is_schema = item.get_keyword(self.text) == Some(":-");
                }
            }
            NodeKind::Map => self.bind_map(pattern, None),
            NodeKind::NamespacedMap => {
                let prefix = self.record(pattern.children[0].span, Role::MapPrefix);
                self.bind_map(&pattern.children[1], Some(prefix));
            }
            _ => self.walk(pattern),
        }
    }

    fn bind_map(&mut self, pattern: &Node, prefix: Option<u32>) {
        self.walk_all(&pattern.metadata);
        let defaults = pattern.get_entry(self.text, ":or").map_or(&[][..], |it| &it.children);
        // In `:or {limit limit}` the default is the outer `limit`.
        defaults.iter().skip(1).step_by(2).for_each(|value| self.walk(value));
        for [key, value] in pattern.children.as_chunks().0 {
            let directive = key.get_keyword(self.text).map(|it| it.trim_start_matches(':'));
            match directive.map(|it| split_symbol(it).1) {
                Some("or") => {}
                Some("as") => self.bind(value),
                Some("keys") => {
                    let directive = self.record(key.span, Role::Keyword { prefix });
                    value.children.iter().for_each(|it| self.bind_key(it, Some(directive)));
                }
                Some(_) => value.children.iter().for_each(|it| self.bind_key(it, None)),
                None => {
                    self.walk(value);
                    self.bind(key);
                }
            }
        }
        defaults.iter().step_by(2).for_each(|name| self.walk(name));
    }

    fn bind_key(&mut self, key: &Node, directive: Option<u32>) {
        if matches!(key.kind, NodeKind::Symbol | NodeKind::Keyword) {
            self.walk_all(&key.metadata);
            let name = split_symbol(key.span.slice(self.text).trim_start_matches(':')).1;
            let local = self.add_local(key.span.take_suffix(name.len()));
            let as_key = directive.map(|directive| Role::DestructuredKey { directive, local });
            self.record(key.span, as_key.unwrap_or(Role::Local { local }));
        }
    }

    /// A map with a `:keys` vector is a pattern, even in a macro whose syntax is unknown.
    fn is_keys_pattern(&self, node: &Node) -> bool {
        let is_directive = |entry: &[Node; 2]| {
            let keyword = entry[0].get_keyword(self.text).unwrap_or_default();
            split_symbol(keyword.trim_start_matches(':')).1 == "keys"
                && entry[1].kind == NodeKind::Vector
        };
        node.kind == NodeKind::Map && node.children.as_chunks().0.iter().any(is_directive)
    }

    pub(super) fn has_keys_pattern(&self, vector: &Node) -> bool {
        vector.children.iter().any(|it| self.is_keys_pattern(it))
    }

    pub(super) fn walk_vector_with_patterns(&mut self, vector: &Node) {
        let (patterns, others): (Vec<_>, Vec<_>) =
            vector.children.iter().partition(|it| self.is_keys_pattern(it));
        others.into_iter().for_each(|it| self.walk(it));
        patterns.into_iter().for_each(|it| self.bind(it));
    }

    /// The pairs of `let`, with the modifiers of `for`.
    fn bind_pairs(&mut self, pairs: &[Node]) {
        for pair in pairs.chunks(2) {
            match pair {
                [key, value] if key.get_keyword(self.text) == Some(":let") => {
                    self.bind_pairs(&value.children);
                }
                [pattern, value] => {
                    self.walk(value);
                    let first_local = self.locals.len();
                    self.bind(pattern);
                    for local in &mut self.locals[first_local..] {
                        local.visible.start = value.span.end;
                    }
                }
                _ => self.walk_all(pair),
            }
        }
    }

    /// What follows a function's name: a docstring, attributes, and one arity or several.
    pub(super) fn walk_arities(&mut self, nodes: &[Node]) {
        let is_arity = |node: &Node| {
            node.kind == NodeKind::List
                && node.children.first().is_some_and(|it| it.kind == NodeKind::Vector)
        };
        let mut is_schema = false;
        for (index, node) in nodes.iter().enumerate() {
            if node.kind == NodeKind::Vector && !is_schema {
                return self.walk_arity(&nodes[index..]);
            }
            if is_arity(node) {
                self.walk_arity(&node.children)
            } else {
                self.walk(node)
            }
            is_schema = node.get_keyword(self.text) == Some(":-");
        }
    }

    fn walk_arity(&mut self, nodes: &[Node]) {
        self.defer(|analyzer| analyzer.walk_with_locals(&nodes[..1], &nodes[1..]));
    }

    fn walk_with_locals(&mut self, patterns: &[Node], body: &[Node]) {
        self.with_scope(body, |analyzer| {
            patterns.iter().for_each(|it| analyzer.bind(it));
            analyzer.walk_all(body);
        });
    }

    /// A function's optional name, then its arities.
    pub(super) fn walk_function(&mut self, nodes: &[Node]) {
        let name_count = usize::from(nodes.first().is_some_and(|it| it.kind == NodeKind::Symbol));
        self.with_scope(nodes, |analyzer| {
            nodes[..name_count].iter().for_each(|it| analyzer.bind(it));
            analyzer.walk_arities(&nodes[name_count..]);
        });
    }

    fn walk_letfn(&mut self, functions: &[Node], arguments: &[Node]) {
        self.with_scope(arguments, |analyzer| {
            let first_local = analyzer.locals.len();
            functions.iter().filter_map(|it| it.children.first()).for_each(|it| analyzer.bind(it));
            for local in &mut analyzer.locals[first_local..] {
                local.visible.start = arguments[0].span.start;
            }
            for function in functions {
                analyzer.walk_arities(function.children.get(1..).unwrap_or_default());
            }
            analyzer.walk_all(&arguments[1..]);
        });
    }

    /// Returns false if `operator` is not a binding form.
    pub(super) fn walk_binding_form(
        &mut self,
        operator: &str,
        arguments: &[Node],
        implicit_count: usize,
    ) -> bool {
        let vector = arguments.first().filter(|it| it.kind == NodeKind::Vector);
        match (operator, vector) {
            ("fn" | "fn*" | "bound-fn", _) => self.walk_function(arguments),
            ("binding" | "with-redefs", _) => self.walk_all(arguments),
            ("letfn", Some(vector)) => self.walk_letfn(&vector.children, arguments),
            (
                "let" | "let*" | "loop" | "loop*" | "when-let" | "when-some" | "when-first"
                | "if-let" | "if-some" | "for" | "doseq" | "dotimes" | "with-open"
                | "with-local-vars" | "go-loop" | "qlet" | "qfor",
                Some(vector),
            ) => {
                let scoped_count = if operator.starts_with("if-") { 2 } else { arguments.len() };
                let (scoped, unscoped) = arguments.split_at(scoped_count.min(arguments.len()));
                self.with_scope(scoped, |analyzer| {
                    analyzer.bind_pairs(&vector.children);
                    analyzer.walk_all(&scoped[1..]);
                });
                self.walk_all(unscoped);
            }
            ("are", Some(_)) if arguments.len() >= 2 => {
                self.walk_with_locals(&arguments[..1], &arguments[1..2]);
                self.walk_all(&arguments[2..]);
            }
            ("catch" | "as->" | "amap" | "areduce", _) => {
                let local_count = if matches!(operator, "catch" | "as->") { 1 } else { 2 };
                let Some((target, rest)) = arguments.split_at_checked(1 - implicit_count) else {
                    return false;
                };
                let (patterns, body) = rest.split_at(local_count.min(rest.len()));
                self.walk_all(target);
                self.walk_with_locals(patterns, body);
            }
            _ => return false,
        }
        true
    }
}
