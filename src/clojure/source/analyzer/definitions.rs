//! The forms that define vars, types and methods.

use super::super::file::{Definition, DefinitionKind, FormKind, Method, Role};
use super::super::syntax::{Node, NodeKind, split_symbol};
use super::Analyzer;

/// Whether `operator` is named as macros that define their first argument are.
fn is_defining_operator(operator: &str) -> bool {
    const OTHER_WORDS: [&str; 7] =
        ["default", "defaults", "defer", "deferred", "deflate", "defined", "definition"];
    let first_word = operator.trim_start_matches('>').split(['-', '?', '!']).next();
    first_word.is_some_and(|word| word.starts_with("def") && !OTHER_WORDS.contains(&word))
}

impl Analyzer<'_> {
    /// Returns false if `operator` defines nothing.
    pub(super) fn walk_definition(&mut self, operator: &str, arguments: &[Node]) -> bool {
        match operator {
            "reify" | "proxy" => self.walk_implementations(arguments, None),
            "extend" | "extend-type" | "extend-protocol" => {
                self.set_form_kind(FormKind::Definition);
                let is_protocol_first = operator == "extend-protocol" && !arguments.is_empty();
                let (first, rest) = arguments.split_at(usize::from(is_protocol_first));
                let protocol = first.first().and_then(|it| self.walk_protocol_name(it));
                self.walk_implementations(rest, protocol);
            }
            "declare" => {
                for name in arguments.iter().filter(|it| it.kind == NodeKind::Symbol) {
                    self.define(name, DefinitionKind::Declaration, None, false);
                }
            }
            _ => match arguments.split_first() {
                Some((name, rest))
                    if name.kind == NodeKind::Symbol && is_defining_operator(operator) =>
                {
                    return self.walk_named_definition(operator, name, rest);
                }
                _ => return false,
            },
        }
        true
    }

    fn walk_named_definition(&mut self, operator: &str, name: &Node, rest: &[Node]) -> bool {
        if operator == "defmethod" {
            self.walk_method(name, rest);
            return true;
        }
        let symbol = name.span.slice(self.text);
        let is_var_name = split_symbol(symbol).0.is_none() && self.find_local(symbol).is_none();
        if !is_var_name && !matches!(operator, "def" | "defn" | "defn-" | "defmacro") {
            return false;
        }
        let kind = match operator {
            "defn" | "defn-" | "definline" => DefinitionKind::Function,
            "defmacro" => DefinitionKind::Macro,
            "defmulti" => DefinitionKind::Multimethod,
            "defprotocol" => DefinitionKind::Protocol,
            "deftest" | "deftest-" => DefinitionKind::Test,
            "defrecord" | "deftype" | "definterface" => DefinitionKind::Type,
            _ => DefinitionKind::Value,
        };
        if operator == "defonce" {
            self.set_form_kind(FormKind::Once);
        }
        let has_doc = rest.len() > 1 || kind == DefinitionKind::Protocol;
        self.define(name, kind, rest.first().filter(|_| has_doc), operator.ends_with('-'));
        match kind {
            DefinitionKind::Function | DefinitionKind::Macro => self.walk_arities(rest),
            DefinitionKind::Protocol => self.walk_protocol(rest),
            DefinitionKind::Type => self.walk_type(operator, name, rest),
            DefinitionKind::Test => self.defer(|analyzer| analyzer.walk_all(rest)),
            _ if matches!(operator, "def" | "defonce" | "defmulti") => self.walk_all(rest),
            _ => self.walk_call(rest),
        }
        if kind == DefinitionKind::Function {
            self.functions.insert(symbol);
        }
        true
    }

    fn define(&mut self, name: &Node, kind: DefinitionKind, doc: Option<&Node>, is_private: bool) {
        self.walk_all(&name.metadata);
        if self.is_comment {
            self.record(name.span, Role::Reference);
            return;
        }
        // A `def` in a function interns its var when it compiles, and binds it later.
        let kind = if self.runs_at_load() { kind } else { DefinitionKind::Declaration };
        self.record(name.span, Role::Definition);
        self.set_form_kind(FormKind::Definition);
        let text = self.text;
        let find_entry = |key| name.metadata.iter().find_map(|it| it.get_entry(text, key));
        let is_string = |node: &&Node| node.kind == NodeKind::String;
        self.form.definitions.push(Definition {
            name: name.span.slice(text).to_owned(),
            name_span: name.span,
            kind,
            doc: doc.filter(is_string).or(find_entry(":doc").filter(is_string)).map(|it| it.span),
            is_private: is_private
                || name.metadata.iter().any(|it| it.get_keyword(text) == Some(":private"))
                || find_entry(":private").is_some_and(|it| it.get_symbol(text) == Some("true")),
        });
    }

    fn walk_method(&mut self, multimethod: &Node, rest: &[Node]) {
        let index = self.record(multimethod.span, Role::Reference) as usize;
        let Some((dispatch, function)) = rest.split_first() else { return };
        self.set_form_kind(FormKind::Definition);
        if !self.is_comment {
            self.form.methods.push(Method { multimethod: index, dispatch: dispatch.span });
        }
        self.walk(dispatch);
        self.walk_function(function);
    }

    fn walk_protocol(&mut self, signatures: &[Node]) {
        for signature in signatures.iter().filter(|it| it.kind == NodeKind::List) {
            let [name, arities @ ..] = &signature.children[..] else { continue };
            if name.kind == NodeKind::Symbol {
                self.define(name, DefinitionKind::ProtocolMethod, arities.last(), false);
            }
            for arity in arities {
                self.with_scope(arities, |analyzer| analyzer.bind(arity));
            }
        }
    }

    fn walk_type(&mut self, operator: &str, name: &Node, rest: &[Node]) {
        let prefixes = match operator {
            "defrecord" => &["->", "map->"][..],
            "deftype" => &["->"],
            _ => return self.walk_implementations(rest, None),
        };
        for prefix in prefixes.iter().filter(|_| !self.context.is_deferred) {
            self.form.definitions.push(Definition {
                name: format!("{prefix}{}", name.span.slice(self.text)),
                name_span: name.span,
                kind: DefinitionKind::Constructor,
                doc: None,
                is_private: false,
            });
        }
        if let Some((fields, implementations)) = rest.split_first() {
            self.with_scope(rest, |analyzer| {
                analyzer.bind(fields);
                analyzer.walk_implementations(implementations, None);
            });
        }
    }

    fn walk_protocol_name(&mut self, node: &Node) -> Option<u32> {
        if node.kind != NodeKind::Symbol || self.find_local(node.span.slice(self.text)).is_some() {
            self.walk(node);
            return None;
        }
        let index = self.record(node.span, Role::Reference);
        self.form.protocols.push(index as usize);
        Some(index)
    }

    /// Names, each followed by methods. They belong to `fixed_protocol`, or else to the last name.
    fn walk_implementations(&mut self, nodes: &[Node], fixed_protocol: Option<u32>) {
        let has_parameters = |node: &Node| {
            let parameters = if node.kind == NodeKind::List { node.children.first() } else { None };
            parameters.unwrap_or(node).kind == NodeKind::Vector
        };
        let mut protocol = fixed_protocol;
        for node in nodes {
            match &node.children[..] {
                [name, arities @ ..]
                    if node.kind == NodeKind::List
                        && arities.first().is_some_and(has_parameters) =>
                {
                    self.walk_all(&name.metadata);
                    if let Some(protocol) = protocol.filter(|_| name.kind == NodeKind::Symbol) {
                        self.record(name.span, Role::Implementation { protocol });
                    }
                    self.walk_arities(arities);
                }
                _ if fixed_protocol.is_some() => self.walk(node),
                _ => protocol = self.walk_protocol_name(node),
            }
        }
    }
}
