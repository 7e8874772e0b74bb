//! Finds unbalanced delimiters before any form runs, lexing as Clojure's reader does.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delimiter {
    pub character: char,
    pub at: Position,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Imbalance {
    /// `openers` is ordered outermost first. `dedent` is the first line that is not indented beyond
    /// the opener that encloses it, with that opener.
    Unclosed {
        openers: Vec<Delimiter>,
        dedent: Option<(Delimiter, usize)>,
    },
    UnclosedString(Position),
    Stray(Delimiter),
    Mismatched {
        opener: Delimiter,
        closer: Delimiter,
    },
}

/// Returns the first imbalance in `code`.
pub fn scan(code: &str) -> Result<(), Imbalance> {
    let start = Position { line: 1, column: 1 };
    let mut source = Source { characters: code.chars().peekable(), next: start };
    let mut openers: Vec<Delimiter> = Vec::new();
    let mut dedent = None;
    let mut previous_line = 1;
    while let Some(found) = source.advance() {
        if is_space(found.character) {
            continue;
        }
        if let Some(&opener) = openers.last()
            && found.at.line > previous_line
            && found.at.column <= opener.at.column
            && !matches!(found.character, ')' | ']' | '}' | ';')
        {
            dedent.get_or_insert((opener, found.at.line));
        }
        match found.character {
            '(' | '[' | '{' => openers.push(found),
            ')' | ']' | '}' => match openers.pop() {
                None => return Err(Imbalance::Stray(found)),
                Some(opener) if get_closer(opener) != found.character => {
                    return Err(Imbalance::Mismatched { opener, closer: found });
                }
                Some(_) if openers.is_empty() => dedent = None,
                Some(_) => {}
            },
            '"' => source.skip_string().ok_or(Imbalance::UnclosedString(found.at))?,
            ';' => source.skip_line(),
            '#' if source.characters.peek() == Some(&'!') => source.skip_line(),
            '#' => {
                source.advance_if(|next| matches!(next, '_' | '#' | '='));
            }
            '\'' | '`' | '~' | '@' | '^' => {}
            '\\' => {
                source.advance();
                source.skip_token();
            }
            '0'..='9' => source.skip_number(),
            '+' | '-' if source.characters.peek().is_some_and(char::is_ascii_digit) => {
                source.skip_number();
            }
            _ => source.skip_token(),
        }
        previous_line = source.next.line;
    }
    if openers.is_empty() { Ok(()) } else { Err(Imbalance::Unclosed { openers, dedent }) }
}

struct Source<'code> {
    characters: Peekable<Chars<'code>>,
    next: Position,
}

impl Source<'_> {
    fn advance(&mut self) -> Option<Delimiter> {
        let (character, at) = (self.characters.next()?, self.next);
        if character == '\n' || (character == '\r' && self.characters.peek() != Some(&'\n')) {
            self.next = Position { line: at.line + 1, column: 1 };
        } else {
            self.next.column += 1;
        }
        Some(Delimiter { character, at })
    }

    fn advance_if(&mut self, accept: impl Fn(char) -> bool) -> bool {
        self.characters.peek().is_some_and(|&next| accept(next)) && self.advance().is_some()
    }

    fn skip_line(&mut self) {
        while self.advance_if(|next| !matches!(next, '\n' | '\r')) {}
    }

    /// A symbol runs on through `#`, so `a#!` starts no comment.
    fn skip_token(&mut self) {
        while self.advance_if(|next| !ends_token(next)) {}
    }

    fn skip_number(&mut self) {
        while self.advance_if(|next| !ends_token(next) && !matches!(next, '#' | '\'' | '%')) {}
    }

    fn skip_string(&mut self) -> Option<()> {
        loop {
            match self.advance()?.character {
                '"' => return Some(()),
                '\\' => self.advance()?,
                _ => continue,
            };
        }
    }
}

/// Java's whitespace, which leaves out the non-breaking spaces, and the comma.
fn is_space(character: char) -> bool {
    matches!(character, ',' | '\u{1c}'..='\u{1f}')
        || character.is_whitespace()
            && !matches!(character, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn ends_token(character: char) -> bool {
    is_space(character) || "\";@^`~()[]{}\\".contains(character)
}

fn get_closer(opener: Delimiter) -> char {
    match opener.character {
        '(' => ')',
        '[' => ']',
        _ => '}',
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}, column {}", self.line, self.column)
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` at {}", self.character, self.at)
    }
}

/// Where a delimiter goes decides which forms a `when` or a `comment` guards. So a message proposes
/// an edit only if that keeps every form inside the delimiters that enclose it now.
impl fmt::Display for Imbalance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Nothing ran: ")?;
        match self {
            Self::Unclosed { openers, dedent } => {
                if let Some(innermost) = openers.last() {
                    write!(out, "the {innermost} is never closed. ")?;
                }
                let closers = describe_closers(openers);
                match dedent {
                    Some((opener, line)) => write!(
                        out,
                        "The code lacks {closers}. Line {line} is inside the {opener} but is not \
                         indented, so check where that form should end."
                    ),
                    None => write!(out, "Likely fix: add {closers} at the end."),
                }
            }
            Self::UnclosedString(at) => write!(
                out,
                "the string at {at} is never closed. A `\"` is missing, or an earlier one is not escaped."
            ),
            Self::Stray(closer) => write!(
                out,
                "the {closer} closes nothing. Either it is extra, or an earlier one ends a form too soon."
            ),
            Self::Mismatched { opener, closer } => write!(
                out,
                "the {closer} does not match the {opener}, which needs a `{}`.",
                get_closer(*opener)
            ),
        }
    }
}

fn describe_closers(openers: &[Delimiter]) -> String {
    const MAX_LISTED_CLOSERS: usize = 40;
    if openers.len() > MAX_LISTED_CLOSERS {
        return format!("{} closing delimiters", openers.len());
    }
    format!("`{}`", String::from_iter(openers.iter().rev().copied().map(get_closer)))
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    fn describe_fault(code: &str) -> String {
        super::scan(code).unwrap_err().to_string()
    }

    #[test]
    fn each_kind_of_imbalance_is_located() {
        let inputs = [
            "(println :a) (let [x 1] (inc x)",
            "(a [b {",
            "(defn a []\r\n  (inc 1)\r\n(defn b [] 2)",
            "(a))",
            "(let [x 1) x)",
            "(str \"a)",
        ];
        expect![[r#"
            Nothing ran: the `(` at line 1, column 14 is never closed. Likely fix: add `)` at the end.
            Nothing ran: the `{` at line 1, column 7 is never closed. Likely fix: add `}])` at the end.
            Nothing ran: the `(` at line 1, column 1 is never closed. The code lacks `)`. Line 3 is inside the `(` at line 1, column 1 but is not indented, so check where that form should end.
            Nothing ran: the `)` at line 1, column 4 closes nothing. Either it is extra, or an earlier one ends a form too soon.
            Nothing ran: the `)` at line 1, column 10 does not match the `[` at line 1, column 6, which needs a `]`.
            Nothing ran: the string at line 1, column 6 is never closed. A `"` is missing, or an earlier one is not escaped."#]]
        .assert_eq(&inputs.map(describe_fault).join("\n"));
    }

    #[test]
    fn no_edit_is_proposed_where_the_intended_nesting_is_ambiguous() {
        for code in [
            "(when false\n(println :fired)",
            "(comment\n(drop-table!)\n(drop-index!)",
            "(when false\n  (log)\n@(delete-all!)",
            "(def limit 1\n'(def other 2)",
            "(when false) (println :fired))",
            "(when false [(log)) (println :fired))",
        ] {
            let message = describe_fault(code);
            assert!(!message.contains("fix") && !message.contains("before line"), "{message}");
        }
    }

    #[test]
    fn delimiters_in_literals_and_comments_do_not_count() {
        assert_eq!(super::scan(r#"[\( #"[)]" "(\"" #_(a) \; \\ \"] ; )"#), Ok(()));
        assert_eq!(super::scan("#!/bin/clj (\n(a#! b)"), Ok(()));
    }
}
