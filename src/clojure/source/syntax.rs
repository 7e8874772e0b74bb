//! The syntax tree of one form. A node holds spans, and the text stays in the file.

use std::hash::{Hash, Hasher};

use super::position::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NodeKind {
    List,
    Vector,
    Map,
    Set,
    /// `#(…)`
    Function,
    /// `#:prefix{…}`: the prefix as a keyword, then the map.
    NamespacedMap,
    Symbol,
    Keyword,
    String,
    /// A number, character, regex or symbolic value.
    Literal,
    Quote,
    SyntaxQuote,
    Unquote,
    UnquoteSplicing,
    Deref,
    /// `#'name`
    Var,
    /// `#=form`
    ReadEval,
    /// `#tag form`: the tag, then the form.
    Tagged,
}

#[derive(Debug)]
pub struct Node {
    pub kind: NodeKind,
    /// Excludes `metadata`.
    pub span: Span,
    pub children: Vec<Node>,
    pub metadata: Vec<Node>,
}

impl Node {
    pub fn get_symbol<'text>(&self, text: &'text str) -> Option<&'text str> {
        (self.kind == NodeKind::Symbol).then(|| self.span.slice(text))
    }

    /// With its colons.
    pub fn get_keyword<'text>(&self, text: &'text str) -> Option<&'text str> {
        (self.kind == NodeKind::Keyword).then(|| self.span.slice(text))
    }

    pub fn get_string(&self, text: &str) -> Option<String> {
        (self.kind == NodeKind::String).then(|| unescape(self.span.slice(text)))
    }

    pub fn is_sequential(&self) -> bool {
        matches!(self.kind, NodeKind::List | NodeKind::Vector)
    }

    /// The form inside `'form` or `(quote form)`.
    pub fn get_quoted(&self, text: &str) -> Option<&Self> {
        match (self.kind, &self.children[..]) {
            (NodeKind::Quote, [form]) => Some(form),
            (NodeKind::List, [head, form]) if head.get_symbol(text) == Some("quote") => Some(form),
            _ => None,
        }
    }

    /// The value of the keyword `key`, if this is a map.
    pub fn get_entry(&self, text: &str, key: &str) -> Option<&Self> {
        let entries = if self.kind == NodeKind::Map { &self.children[..] } else { &[] };
        entries
            .as_chunks::<2>()
            .0
            .iter()
            .find(|it| it[0].get_keyword(text) == Some(key))
            .map(|it| &it[1])
    }

    /// Hashes the tokens, so that formatting and comments make no difference.
    pub fn hash_tokens(&self, text: &str, hasher: &mut impl Hasher) {
        (self.kind, self.children.len(), self.metadata.len()).hash(hasher);
        if !matches!(self.kind, NodeKind::List | NodeKind::Vector | NodeKind::Map | NodeKind::Set)
            && self.children.is_empty()
        {
            self.span.slice(text).lines().for_each(|line| line.hash(hasher));
        }
        self.metadata.iter().chain(&self.children).for_each(|it| it.hash_tokens(text, hasher));
    }
}

/// The qualifier and the name of a symbol, or of a keyword without its colons.
pub fn split_symbol(symbol: &str) -> (Option<&str>, &str) {
    match symbol.split_once('/') {
        Some((qualifier, name)) if !qualifier.is_empty() && !name.is_empty() => {
            (Some(qualifier), name)
        }
        _ => (None, symbol),
    }
}

/// The value of a string literal that the reader has accepted.
pub fn unescape(literal: &str) -> String {
    let mut value = String::with_capacity(literal.len());
    let mut rest = &literal[1..literal.len() - 1];
    while let Some((before, escape)) = rest.split_once('\\') {
        value.push_str(before);
        let (character, length) = read_escape(escape).unwrap_or(('\\', 0));
        value.push(character);
        rest = &escape[length..];
    }
    value + rest
}

/// The character that `escape`, the text after a backslash, stands for, and its length in bytes.
pub fn read_escape(escape: &str) -> Option<(char, usize)> {
    let decode = |digits: &str, radix| {
        let code = u32::from_str_radix(digits, radix).ok()?;
        Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    };
    match escape.chars().next()? {
        'n' => Some(('\n', 1)),
        't' => Some(('\t', 1)),
        'r' => Some(('\r', 1)),
        'b' => Some(('\u{8}', 1)),
        'f' => Some(('\u{c}', 1)),
        character @ ('"' | '\\') => Some((character, 1)),
        'u' => Some((decode(escape.get(1..5)?, 16)?, 5)),
        _ => {
            let length = escape.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
            Some((decode(&escape[..length], 8)?, length))
        }
    }
}
