//! Walks the forms of one file, and records each symbol and keyword with its role.

mod bindings;
mod definitions;
mod libspecs;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use super::file::{Context, Form, FormKind, Local, Occurrence, Role, Scope};
use super::position::Span;
use super::syntax::{Node, NodeKind, split_symbol};

#[derive(Default)]
pub struct Analyzer<'text> {
    text: &'text str,
    pub forms: Vec<Form>,
    pub scopes: Vec<Scope>,
    pub occurrences: Vec<Occurrence>,
    pub locals: Vec<Local>,
    form: Form,
    context: Context,
    /// How many lists enclose the current node.
    depth: usize,
    /// Inside `(comment …)`, which defines and loads nothing.
    is_comment: bool,
    /// The locals in scope, in the order of binding, and by name with the innermost last.
    bound: Vec<u32>,
    bound_by_name: HashMap<&'text str, Vec<u32>>,
    /// For `Context::may_be_local`: how many enclosing vectors have each name.
    vector_names: HashMap<&'text str, u32>,
    /// The functions that this file has defined, which shadow macros of the same name.
    functions: HashSet<&'text str>,
    /// The original of each name that `:rename` introduced.
    renamed: HashMap<&'text str, &'text str>,
}

impl<'text> Analyzer<'text> {
    pub fn new(text: &'text str) -> Self {
        Self { text, scopes: vec![Scope::default()], ..Self::default() }
    }

    pub fn add_form(&mut self, node: &Node, span: Span) {
        let first_occurrence = self.occurrences.len();
        self.walk(node);
        let mut hasher = DefaultHasher::new();
        node.hash_tokens(self.text, &mut hasher);
        self.forms.push(Form {
            span,
            scope: self.scopes.len() - 1,
            digest: hasher.finish(),
            occurrences: first_occurrence..self.occurrences.len(),
            ..std::mem::take(&mut self.form)
        });
    }

    fn record(&mut self, span: Span, role: Role) -> u32 {
        self.occurrences.push(Occurrence { span, role, context: self.context });
        self.occurrences.len() as u32 - 1
    }

    fn runs_at_load(&self) -> bool {
        !self.context.is_deferred && !self.is_comment
    }

    fn set_form_kind(&mut self, kind: FormKind) {
        if self.runs_at_load() && self.form.kind == FormKind::Effect {
            self.form.kind = kind;
        }
    }

    fn find_local(&self, name: &str) -> Option<u32> {
        self.bound_by_name.get(name)?.last().copied()
    }

    fn walk_all(&mut self, nodes: &[Node]) {
        for (index, node) in nodes.iter().enumerate() {
            self.walk(node);
            self.note_test_key(node, nodes.get(index + 1));
        }
    }

    fn note_test_key(&mut self, key: &Node, value: Option<&Node>) {
        use NodeKind::{Function, List, Symbol, SyntaxQuote, Unquote};
        let may_be_function =
            |node: &Node| matches!(node.kind, List | Function | Symbol | SyntaxQuote | Unquote);
        self.form.has_test_key |= key.get_keyword(self.text) == Some(":test")
            && value.is_some_and(may_be_function)
            && !self.is_comment;
    }

    fn walk(&mut self, node: &Node) {
        self.walk_all(&node.metadata);
        match node.kind {
            NodeKind::Symbol => self.walk_symbol(node.span),
            NodeKind::Keyword => _ = self.record(node.span, Role::Keyword { prefix: None }),
            NodeKind::List => self.walk_list(node, false),
            NodeKind::Function => self.defer(|analyzer| analyzer.walk_list(node, false)),
            NodeKind::Quote => self.walk_quoted(&node.children[0]),
            NodeKind::SyntaxQuote => {
                let outer = self.context;
                self.context = Context { is_template: true, is_deferred: true, ..outer };
                self.walk(&node.children[0]);
                self.context = outer;
            }
            NodeKind::Unquote | NodeKind::UnquoteSplicing => {
                let was_template = std::mem::replace(&mut self.context.is_template, false);
                self.walk(&node.children[0]);
                self.context.is_template = was_template;
            }
            // `#'name` ignores locals.
            NodeKind::Var if node.children[0].kind == NodeKind::Symbol => {
                self.record(node.children[0].span, Role::Reference);
            }
            NodeKind::NamespacedMap => self.walk_namespaced_map(node, Self::walk),
            NodeKind::Tagged => {
                let tag = node.children[0].span;
                if matches!(split_symbol(tag.slice(self.text)), (None, name) if name.contains('.'))
                {
                    self.record(tag, Role::Reference);
                }
                self.walk(&node.children[1]);
            }
            _ => self.walk_all(&node.children),
        }
    }

    fn walk_symbol(&mut self, span: Span) {
        let name = span.slice(self.text);
        if let Some(local) = self.find_local(name).filter(|_| !self.context.is_template) {
            self.record(span, Role::Local { local });
        } else if !matches!(name, "nil" | "true" | "false" | "&") && !name.starts_with(['.', '%']) {
            let index = self.record(span, Role::Reference);
            self.occurrences[index as usize].context.may_be_local =
                self.vector_names.get(name).is_some_and(|count| *count > 0);
        }
    }

    fn walk_quoted(&mut self, node: &Node) {
        // A syntax quote resolves the symbols of a quote inside it.
        if self.context.is_template {
            return self.walk(node);
        }
        node.metadata.iter().for_each(|it| self.walk_quoted(it));
        match node.kind {
            NodeKind::Symbol => _ = self.record(node.span, Role::Quoted),
            NodeKind::Keyword | NodeKind::SyntaxQuote if node.metadata.is_empty() => {
                self.walk(node)
            }
            NodeKind::NamespacedMap => self.walk_namespaced_map(node, Self::walk_quoted),
            _ => node.children.iter().for_each(|it| self.walk_quoted(it)),
        }
    }

    fn walk_namespaced_map(&mut self, node: &Node, walk: fn(&mut Self, &Node)) {
        let prefix = Some(self.record(node.children[0].span, Role::MapPrefix));
        for (index, item) in node.children[1].children.iter().enumerate() {
            if index % 2 == 0 && item.kind == NodeKind::Keyword {
                self.record(item.span, Role::Keyword { prefix });
            } else {
                walk(self, item);
            }
        }
    }

    fn defer(&mut self, walk: impl FnOnce(&mut Self)) {
        let was_deferred = std::mem::replace(&mut self.context.is_deferred, true);
        walk(self);
        self.context.is_deferred = was_deferred;
    }

    /// The name of the macro that `head` may be. Its qualifier is ignored, because libraries give
    /// their own `let` and `defn` the syntax of Clojure's.
    fn get_operator(&self, head: &Node) -> Option<&'text str> {
        match split_symbol(head.get_symbol(self.text)?) {
            (Some(_), name) => Some(name),
            (None, name) if self.functions.contains(name) => None,
            (None, name) if self.find_local(name).is_some() && !self.context.is_template => None,
            (None, name) => Some(self.renamed.get(name).copied().unwrap_or(name)),
        }
    }

    /// `is_threaded` is true if `->` or the like inserts the first argument.
    fn walk_list(&mut self, node: &Node, is_threaded: bool) {
        let Some((head, arguments)) = node.children.split_first() else { return };
        let operator = self.get_operator(head).unwrap_or_default();
        self.walk(head);
        self.depth += 1;
        let implicit_count = usize::from(is_threaded);
        if matches!(operator, "." | "..") {
            self.walk_interop(operator, arguments, 1 - implicit_count);
        } else if self.context.is_template {
            self.walk_all(arguments);
        } else if !self.walk_control(operator, arguments, implicit_count)
            && !self.walk_binding_form(operator, arguments, implicit_count)
            && !self.walk_namespace_form(operator, arguments)
            && !self.walk_definition(operator, arguments)
        {
            self.walk_call(arguments);
        }
        self.depth -= 1;
    }

    /// Returns false if `operator` is not one of these forms.
    fn walk_control(&mut self, operator: &str, arguments: &[Node], implicit_count: usize) -> bool {
        let target_count = (1 - implicit_count).min(arguments.len());
        let (target, rest) = arguments.split_at(target_count);
        match operator {
            "quote" => arguments.iter().for_each(|it| self.walk_quoted(it)),
            "memfn" => {}
            "comment" => {
                if self.depth == 1 {
                    self.set_form_kind(FormKind::Comment);
                }
                let was_comment = std::mem::replace(&mut self.is_comment, true);
                self.defer(|analyzer| analyzer.walk_all(arguments));
                self.is_comment = was_comment;
            }
            "case" => {
                self.walk_all(target);
                for clause in rest.chunks(2) {
                    let (constants, result) = clause.split_at(clause.len() - 1);
                    constants.iter().for_each(|it| self.walk_quoted(it));
                    self.walk_all(result);
                }
            }
            "->" | "some->" | "doto" | "cond->" => {
                self.walk_all(target);
                for (index, step) in rest.iter().enumerate() {
                    if step.kind == NodeKind::List && (operator != "cond->" || index % 2 == 1) {
                        self.walk_all(&step.metadata);
                        self.walk_list(step, true);
                    } else {
                        self.walk(step);
                    }
                }
            }
            _ => return false,
        }
        true
    }

    /// The names of members are not references.
    fn walk_interop(&mut self, operator: &str, arguments: &[Node], target_count: usize) {
        let (target, rest) = arguments.split_at(target_count.min(arguments.len()));
        let member_count = if operator == "." { rest.len().min(1) } else { rest.len() };
        self.walk_all(target);
        for member in &rest[..member_count] {
            match member.kind {
                NodeKind::Symbol => {}
                NodeKind::List => self.walk_all(member.children.get(1..).unwrap_or_default()),
                _ => self.walk(member),
            }
        }
        self.walk_all(&rest[member_count..]);
    }

    /// A call of a function, or of a macro whose syntax is unknown.
    fn walk_call(&mut self, arguments: &[Node]) {
        let vectors = || arguments.iter().filter(|it| it.kind == NodeKind::Vector);
        let text = self.text;
        let names = || vectors().flat_map(|it| &it.children).filter_map(|it| it.get_symbol(text));
        names().for_each(|name| *self.vector_names.entry(name).or_default() += 1);
        self.with_scope(arguments, |analyzer| {
            for (index, argument) in arguments.iter().enumerate() {
                if argument.kind == NodeKind::Vector && analyzer.has_keys_pattern(argument) {
                    analyzer.walk_vector_with_patterns(argument);
                } else {
                    analyzer.walk(argument);
                    analyzer.note_test_key(argument, arguments.get(index + 1));
                }
            }
        });
        names().for_each(|name| *self.vector_names.entry(name).or_default() -= 1);
    }
}
