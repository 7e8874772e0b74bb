//! Reads Clojure's syntax without evaluating it, and takes the `:clj` branch of reader conditionals.

use super::position::{BYTE_ORDER_MARK, Span};
use super::syntax::{Node, NodeKind, read_escape};

/// Bounds the recursion of the reader and of every walk of its trees.
pub const MAX_DEPTH: usize = 200;
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct ReadError {
    pub offset: u32,
    pub message: String,
}

type Result<T> = std::result::Result<T, ReadError>;

fn fail<T>(offset: usize, message: impl Into<String>) -> Result<T> {
    Err(ReadError { offset: offset as u32, message: message.into() })
}

/// `Character.isWhitespace`, and the comma.
pub fn is_whitespace(character: char) -> bool {
    match character {
        ',' | '\u{1c}'..='\u{1f}' => true,
        '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
        _ => character.is_whitespace(),
    }
}

pub fn ends_token(character: char) -> bool {
    matches!(character, '"' | ';' | '@' | '^' | '`' | '~' | '\\')
        || matches!(character, '(' | ')' | '[' | ']' | '{' | '}')
        || is_whitespace(character)
}

pub struct Reader<'text> {
    text: &'text str,
    offset: usize,
    depth: usize,
}

impl<'text> Reader<'text> {
    pub fn new(text: &'text str) -> Self {
        let offset = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
        Self { text, offset, depth: 0 }
    }

    /// The next top-level form, and its span with any metadata and reader conditional around it.
    pub fn read_top_level(&mut self) -> Result<Option<(Node, Span)>> {
        if self.text.len() > MAX_SOURCE_BYTES {
            return fail(0, format!("the file is larger than {} MiB", MAX_SOURCE_BYTES >> 20));
        }
        let mut nodes = Vec::new();
        while self.skip_whitespace().is_some() {
            let start = self.offset;
            self.read_into(&mut nodes)?;
            if self.text[start..].starts_with("#?@") {
                return fail(start, "#?@ is not allowed at the top level");
            }
            if let Some(node) = nodes.pop() {
                return Ok(Some((node, Span::new(start, self.offset))));
            }
        }
        Ok(None)
    }

    fn get_rest(&self) -> &'text str {
        &self.text[self.offset..]
    }

    /// Skips comments too, and returns the next character.
    fn skip_whitespace(&mut self) -> Option<char> {
        loop {
            let rest = self.get_rest().trim_start_matches(is_whitespace);
            self.offset = self.text.len() - rest.len();
            if !rest.starts_with(';') && !rest.starts_with("#!") {
                return rest.chars().next();
            }
            self.offset += rest.find(['\n', '\r']).unwrap_or(rest.len());
        }
    }

    fn create_node(&self, kind: NodeKind, start: usize, children: Vec<Node>) -> Node {
        Node { kind, span: Span::new(start, self.offset), children, metadata: Vec::new() }
    }

    /// Adds the nodes of the next form: none for `#_`, and any number for a reader conditional.
    fn read_into(&mut self, nodes: &mut Vec<Node>) -> Result<()> {
        let start = self.offset;
        if self.depth == MAX_DEPTH {
            return fail(start, format!("forms are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        match self.get_rest().as_bytes() {
            [b'#', b'_', ..] => drop(self.read_operand(2)?),
            [b'#', b'?', ..] => self.read_conditional(nodes)?,
            _ => nodes.push(self.read_form()?),
        }
        self.depth -= 1;
        Ok(())
    }

    fn read_form(&mut self) -> Result<Node> {
        let start = self.offset;
        let (kind, prefix_length) = match self.get_rest().as_bytes() {
            [b'(', ..] => return self.read_collection(NodeKind::List, 1, ')'),
            [b'[', ..] => return self.read_collection(NodeKind::Vector, 1, ']'),
            [b'{', ..] => return self.read_collection(NodeKind::Map, 1, '}'),
            [b'#', b'{', ..] => return self.read_collection(NodeKind::Set, 2, '}'),
            [b'#', b'(', ..] => return self.read_collection(NodeKind::Function, 2, ')'),
            [closer @ (b')' | b']' | b'}'), ..] => {
                return fail(start, format!("unmatched {}", *closer as char));
            }
            [b'"', ..] => return self.read_string(NodeKind::String, 1),
            [b'#', b'"', ..] => return self.read_string(NodeKind::Literal, 2),
            [b'^', ..] => return self.read_metadata(1),
            [b'#', b'^', ..] => return self.read_metadata(2),
            [b'\'', ..] => (NodeKind::Quote, 1),
            [b'`', ..] => (NodeKind::SyntaxQuote, 1),
            [b'~', b'@', ..] => (NodeKind::UnquoteSplicing, 2),
            [b'~', ..] => (NodeKind::Unquote, 1),
            [b'@', ..] => (NodeKind::Deref, 1),
            [b'#', b'\'', ..] => (NodeKind::Var, 2),
            [b'#', b'=', ..] => (NodeKind::ReadEval, 2),
            [b'#', b'#', ..] => return self.read_token(),
            [b'#', ..] => return self.read_tagged(),
            _ => return self.read_token(),
        };
        let operand = self.read_operand(prefix_length)?;
        Ok(self.create_node(kind, start, vec![operand]))
    }

    /// The form that must follow a prefix.
    fn read_operand(&mut self, prefix_length: usize) -> Result<Node> {
        let start = self.offset;
        self.offset += prefix_length;
        let mut nodes = Vec::new();
        while self.skip_whitespace().is_some_and(|it| !matches!(it, ')' | ']' | '}')) {
            self.read_into(&mut nodes)?;
            if !nodes.is_empty() {
                return Ok(nodes.swap_remove(0));
            }
        }
        fail(start, "a form is missing after this position")
    }

    fn read_metadata(&mut self, prefix_length: usize) -> Result<Node> {
        let metadata = self.read_operand(prefix_length)?;
        let mut target = self.read_operand(0)?;
        target.metadata.push(metadata);
        Ok(target)
    }

    fn read_collection(&mut self, kind: NodeKind, opener: usize, closer: char) -> Result<Node> {
        let start = self.offset;
        self.offset += opener;
        let opener = &self.text[start..self.offset];
        let mut children = Vec::new();
        loop {
            match self.skip_whitespace() {
                None => return fail(start, format!("{opener} is never closed")),
                Some(found) if found == closer => break,
                Some(found @ (')' | ']' | '}')) => {
                    return fail(self.offset, format!("expected {closer} but found {found}"));
                }
                Some(_) => self.read_into(&mut children)?,
            }
        }
        self.offset += 1;
        if kind == NodeKind::Map && children.len() % 2 == 1 {
            return fail(start, "a map literal must contain an even number of forms");
        }
        Ok(self.create_node(kind, start, children))
    }

    fn read_conditional(&mut self, nodes: &mut Vec<Node>) -> Result<()> {
        let start = self.offset;
        let is_splicing = self.get_rest().starts_with("#?@");
        let body = self.read_operand(2 + usize::from(is_splicing))?;
        if body.kind != NodeKind::List {
            return fail(start, "a reader conditional must be a list");
        }
        let mut items = body.children.into_iter();
        while let Some(feature) = items.next() {
            let Some(keyword) = feature.get_keyword(self.text) else {
                return fail(feature.span.start as usize, "a feature must be a keyword");
            };
            match items.next().filter(|_| matches!(keyword, ":clj" | ":default")) {
                None => continue,
                Some(branch) if !is_splicing => nodes.push(branch),
                Some(branch) if branch.is_sequential() => nodes.extend(branch.children),
                Some(_) => return fail(start, "#?@ must splice a list or a vector"),
            }
            break;
        }
        Ok(())
    }

    /// Reads a string, or a regex as `NodeKind::Literal`.
    fn read_string(&mut self, kind: NodeKind, opener: usize) -> Result<Node> {
        let start = self.offset;
        self.offset += opener;
        while let Some(distance) = self.get_rest().find(['"', '\\']) {
            self.offset += distance + 1;
            if self.text.as_bytes()[self.offset - 1] == b'"' {
                return Ok(self.create_node(kind, start, Vec::new()));
            }
            let Some(escaped) = self.get_rest().chars().next() else { break };
            if kind == NodeKind::String && read_escape(self.get_rest()).is_none() {
                return fail(self.offset - 1, format!("unsupported escape \\{escaped}"));
            }
            self.offset += escaped.len_utf8();
        }
        fail(start, "the string is never closed")
    }

    fn skip_token(&mut self) {
        self.offset += self.get_rest().find(ends_token).unwrap_or(self.get_rest().len());
    }

    fn read_tagged(&mut self) -> Result<Node> {
        let start = self.offset;
        self.offset += 1;
        let is_map = self.get_rest().starts_with(':');
        let tag = if is_map {
            self.skip_token();
            self.create_node(NodeKind::Keyword, start + 1, Vec::new())
        } else {
            self.read_operand(0)?
        };
        if !is_map && (tag.kind != NodeKind::Symbol || self.text[start..].starts_with("#<")) {
            return fail(start, "a reader tag must be a symbol");
        }
        let form = self.read_operand(0)?;
        if is_map && form.kind != NodeKind::Map {
            return fail(start, "a namespace prefix must be followed by a map");
        }
        let kind = if is_map { NodeKind::NamespacedMap } else { NodeKind::Tagged };
        Ok(self.create_node(kind, start, vec![tag, form]))
    }

    fn read_token(&mut self) -> Result<Node> {
        let start = self.offset;
        if let Some(name) = self.get_rest().strip_prefix('\\') {
            let Some(first) = name.chars().next() else {
                return fail(start, "a character is missing after \\");
            };
            self.offset += 1 + first.len_utf8();
        }
        self.skip_token();
        let token = &self.text[start..self.offset];
        let kind = match token.as_bytes() {
            [b'\\' | b'#' | b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..] => NodeKind::Literal,
            bytes if bytes.contains(&0) => return fail(start, "NUL byte: save the file as UTF-8"),
            [.., b':'] => return fail(start, format!("invalid token {token:.60}")),
            [b':', ..] => NodeKind::Keyword,
            _ => NodeKind::Symbol,
        };
        Ok(self.create_node(kind, start, Vec::new()))
    }
}
