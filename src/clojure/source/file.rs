//! The index's data for one file, before names are resolved against other files.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::analyzer::Analyzer;
use super::position::{LineIndex, Position, Span};
use super::reader::{ReadError, Reader};

#[derive(Debug)]
pub struct SourceFile {
    pub text: Arc<str>,
    pub lines: LineIndex,
    /// Reading stops here. The forms before it are indexed.
    pub error: Option<ReadError>,
    pub forms: Vec<Form>,
    /// The first holds the forms that precede any `ns` or `in-ns`.
    pub scopes: Vec<Scope>,
    pub occurrences: Vec<Occurrence>,
    pub locals: Vec<Local>,
}

/// A top-level form.
#[derive(Debug, Default)]
pub struct Form {
    pub span: Span,
    /// An index in `SourceFile::scopes`.
    pub scope: usize,
    /// A hash of the tokens.
    pub digest: u64,
    pub kind: FormKind,
    pub definitions: Vec<Definition>,
    pub methods: Vec<Method>,
    /// The protocols that it implements, as indexes in `SourceFile::occurrences`.
    pub protocols: Vec<usize>,
    /// It sets `:test` to a value that can be a function, as test-defining macros do.
    pub has_test_key: bool,
    pub occurrences: Range<usize>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum FormKind {
    /// `ns` or `in-ns`.
    Namespace,
    /// It defines vars or methods, or extends a protocol.
    Definition,
    /// `defonce`, whose value survives a reload.
    Once,
    Comment,
    /// Any other code. It runs for its side effects.
    #[default]
    Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DefinitionKind {
    Function,
    Macro,
    Multimethod,
    Method,
    Protocol,
    ProtocolMethod,
    Test,
    Type,
    /// `->Type` or `map->Type`.
    Constructor,
    Declaration,
    Value,
    Namespace,
    Form,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub name_span: Span,
    pub kind: DefinitionKind,
    pub doc: Option<Span>,
    pub is_private: bool,
}

/// A `defmethod`.
#[derive(Debug)]
pub struct Method {
    /// The multimethod's name, as an index in `SourceFile::occurrences`.
    pub multimethod: usize,
    pub dispatch: Span,
}

/// The part of a file that belongs to one namespace, and what it declares.
#[derive(Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    /// It starts with `ns`, not `in-ns`.
    pub is_declared: bool,
    /// Each alias and its namespace.
    pub aliases: Vec<(String, String)>,
    pub refers: Vec<Refer>,
    /// Each namespace that is referred whole, and the names that are excluded from it.
    pub refer_all: Vec<(String, Vec<String>)>,
    pub core_exclusions: Vec<String>,
    pub requires: Vec<Require>,
    pub loads: Vec<Load>,
}

/// A referred var, or an imported class with its package as `namespace`.
#[derive(Debug)]
pub struct Refer {
    pub local_name: String,
    pub namespace: String,
    pub name: String,
    pub is_class: bool,
}

/// A namespace that is required while the file loads.
#[derive(Debug)]
pub struct Require {
    pub namespace: String,
    /// It is nested in another form, which may not run it.
    pub is_conditional: bool,
}

#[derive(Debug)]
pub enum Load {
    /// The argument of `load`.
    Resource(String),
    /// The argument of `load-file`.
    File(String),
}

#[derive(Debug)]
pub struct Local {
    pub name: Span,
    pub visible: Span,
}

/// A symbol or keyword in the text.
#[derive(Debug)]
pub struct Occurrence {
    pub span: Span,
    pub role: Role,
    pub context: Context,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Context {
    /// It is inside a function or a syntax quote, so it does not run while the file loads.
    pub is_deferred: bool,
    pub is_template: bool,
    /// An enclosing call has a vector with this name, and may be a macro that binds it.
    pub may_be_local: bool,
}

/// An index in a role refers to `SourceFile::occurrences`, unless it is named `local`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Reference,
    Definition,
    Quoted,
    /// The binding of a local, or a use of it.
    Local {
        local: u32,
    },
    /// A name in `:refer`, `:only`, `:exclude` or `:rename`.
    Refer {
        namespace: u32,
    },
    /// The name of a method in `defrecord`, `reify` and the like.
    Implementation {
        protocol: u32,
    },
    /// A namespace in `ns` or a libspec. In a prefix list it has a `prefix`.
    Namespace {
        prefix: Option<u32>,
    },
    /// A prefix of a prefix list, which may have a prefix of its own.
    Prefix {
        prefix: Option<u32>,
    },
    Package,
    Import {
        package: u32,
    },
    /// `prefix` is that of an enclosing `#:prefix{…}`.
    Keyword {
        prefix: Option<u32>,
    },
    /// The prefix of `#:prefix{…}`.
    MapPrefix,
    /// An entry of the `:keys` vector whose keyword is `directive`.
    DestructuredKey {
        directive: u32,
        local: u32,
    },
}

impl SourceFile {
    pub fn parse(text: Arc<str>) -> Self {
        let mut analyzer = Analyzer::new(&text);
        let mut reader = Reader::new(&text);
        let error = loop {
            match reader.read_top_level() {
                Ok(Some((node, span))) => analyzer.add_form(&node, span),
                Ok(None) => break None,
                Err(error) => break Some(error),
            }
        };
        let Analyzer { forms, scopes, mut occurrences, locals, .. } = analyzer;
        occurrences.shrink_to_fit();
        Self { lines: LineIndex::new(&text), error, forms, scopes, occurrences, locals, text }
    }

    /// The name in the file's `ns` form. Only the first forms are read.
    pub fn read_namespace_name(text: &str) -> Option<String> {
        let mut reader = Reader::new(text);
        // A syntax error this early leaves the file with no name.
        let forms = std::iter::from_fn(|| reader.read_top_level().ok().flatten());
        forms.take(3).find_map(|(node, _)| match &node.children[..] {
            [head, name, ..] if matches!(head.get_symbol(text)?, "ns" | "clojure.core/ns") => {
                name.get_symbol(text).map(str::to_owned)
            }
            _ => None,
        })
    }

    /// The name in its first `ns` form.
    pub fn get_namespace(&self) -> Option<&str> {
        self.scopes.iter().find(|scope| scope.is_declared)?.namespace.as_deref()
    }

    pub fn get_text(&self, span: Span) -> &str {
        span.slice(&self.text)
    }

    pub fn get_position(&self, offset: u32) -> Position {
        self.lines.get_position(&self.text, offset)
    }

    /// `path:line:column: message`
    pub fn describe_error(&self, path: &str) -> Option<String> {
        let ReadError { offset, message } = self.error.as_ref()?;
        let Position { line, column } = self.get_position(*offset);
        Some(format!("{path}:{line}:{column}: {message}"))
    }

    /// The whole name of a `Role::Namespace` occurrence.
    pub fn get_namespace_name(&self, occurrence: u32) -> String {
        join_prefixes(&self.text, &self.occurrences, occurrence)
    }
}

pub(super) fn join_prefixes(text: &str, occurrences: &[Occurrence], index: u32) -> String {
    let Occurrence { span, role, .. } = &occurrences[index as usize];
    match role {
        Role::Namespace { prefix: Some(prefix) } | Role::Prefix { prefix: Some(prefix) } => {
            format!("{}.{}", join_prefixes(text, occurrences, *prefix), span.slice(text))
        }
        _ => span.slice(text).to_owned(),
    }
}

/// Identifies a version of a file.
pub fn compute_digest(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
