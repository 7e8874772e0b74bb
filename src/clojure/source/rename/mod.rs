//! Plans the edits that rename a var, a namespace or a keyword. Nothing here writes a file.

mod keyword;
mod namespace;
mod var;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::file::{SourceFile, compute_digest};
use super::position::{Position, Span};
use super::project::{Project, Site};
use super::reader::{Reader, ends_token};
use super::syntax::NodeKind;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RenameKind {
    Var,
    Namespace,
    Keyword,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub edits: Vec<Edit>,
    #[serde(skip_deserializing)]
    pub unresolved: Vec<Unresolved>,
    /// The version of each file that the plan edits or moves.
    pub files: Vec<PlannedFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Edit {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub old: String,
    pub new: String,
}

#[derive(Debug, Serialize)]
pub struct Unresolved {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub text: String,
    pub reason: &'static str,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PlannedFile {
    pub file: String,
    pub path: PathBuf,
    pub digest: String,
    pub move_to: Option<PathBuf>,
}

/// The error is the reason for rejecting the rename.
type Result<T> = std::result::Result<T, String>;

/// `old` and `new` have no colon. For a var or a keyword, `old` is qualified.
pub fn plan_rename(project: &Project, kind: RenameKind, old: &str, new: &str) -> Result<Plan> {
    let is_keyword = matches!(kind, RenameKind::Keyword);
    let literal = if is_keyword { format!(":{new}") } else { new.to_owned() };
    let is_valid = matches!(Reader::new(&literal).read_top_level(), Ok(Some((node, _)))
        if matches!(node.kind, NodeKind::Symbol | NodeKind::Keyword)
            && (node.kind == NodeKind::Keyword) == is_keyword
            && node.span == Span::new(0, literal.len()));
    if !is_valid || new.starts_with(['/', '.', '%', ':']) || new.ends_with(['/', '.', '#']) {
        return Err(format!("{literal} is not a valid name"));
    }
    let mut planner = Planner {
        project,
        edits: BTreeMap::new(),
        unresolved: BTreeMap::new(),
        moves: BTreeMap::new(),
    };
    match kind {
        RenameKind::Var => planner.rename_var(old, new)?,
        RenameKind::Namespace => planner.rename_namespace(old, new)?,
        RenameKind::Keyword => planner.rename_keyword(old, new)?,
    }
    planner.finish()
}

/// The text of `source` after `edits`, which must not overlap.
pub fn apply_edits(source: &SourceFile, mut edits: Vec<&Edit>) -> Result<String> {
    edits.sort_by_key(|edit| (edit.line, edit.column));
    let mut text = String::with_capacity(source.text.len());
    let mut copied = 0;
    for Edit { file, line, column, old, new } in edits {
        let position = Position { line: *line, column: *column };
        let start = (source.lines.find_offset(&source.text, position).map(|it| it as usize))
            .filter(|start| *start >= copied && source.text[*start..].starts_with(old))
            .ok_or_else(|| format!("{file}:{line}:{column} does not have the text {old}"))?;
        text.extend([&source.text[copied..start], new]);
        copied = start + old.len();
    }
    Ok(text + &source.text[copied..])
}

/// The keys are the index of a file, and a span in it.
struct Planner<'project, 'files> {
    project: &'project Project<'files>,
    edits: BTreeMap<(usize, Span), String>,
    unresolved: BTreeMap<(usize, Span), &'static str>,
    /// The new classpath name of each file that moves.
    moves: BTreeMap<usize, String>,
}

impl Planner<'_, '_> {
    fn add_edit(&mut self, file: usize, span: Span, replacement: &str) {
        if self.project.files[file].is_writable {
            self.edits.insert((file, span), replacement.to_owned());
        } else {
            self.unresolved.insert((file, span), "outside the project's source directories");
        }
    }

    fn add_unresolved(&mut self, site: &Site, reason: &'static str) {
        self.unresolved.insert((site.file, site.occurrence.span), reason);
    }

    fn describe_position(&self, file: usize, offset: u32) -> String {
        let file = &self.project.files[file];
        format!("{}:{}", file.name, file.source.lines.get_line(offset))
    }

    fn describe_site(&self, site: &Site) -> String {
        self.describe_position(site.file, site.occurrence.span.start)
    }

    /// Refuses if a local named `name` is in scope at `site`.
    fn check_capture(&self, site: &Site, name: &str) -> Result<()> {
        let locals = &site.source.locals;
        let first = locals.partition_point(|it| it.name.start < site.form.span.start);
        let in_form = locals[first..].iter().take_while(|it| it.name.start < site.form.span.end);
        let mut visible = in_form.filter(|it| it.visible.contains(site.occurrence.span.start));
        if visible.any(|it| site.source.get_text(it.name) == name) {
            return Err(format!(
                "the local {name} would capture the reference at {}",
                self.describe_site(site)
            ));
        }
        Ok(())
    }

    /// Lists the words outside the indexed code for which `is_mention(file, word)` holds: those in
    /// strings, comments, other reader branches, member names, and ClojureScript or EDN files.
    fn add_mentions(&mut self, is_mention: impl Fn(usize, &str) -> bool) {
        for (index, file) in self.project.files.iter().enumerate() {
            let text = &*file.source.text;
            let mut mentions = (text.split(ends_token))
                .map(|word| {
                    word.trim_start_matches(['#', '_', '\'', '.'])
                        .trim_end_matches(['.', ':', '\''])
                })
                .filter(|word| !word.is_empty() && is_mention(index, word))
                .map(|word| {
                    let start = word.as_ptr().addr() - text.as_ptr().addr();
                    Span::new(start, start + word.len())
                })
                .peekable();
            if mentions.peek().is_none() {
                continue;
            }
            let occurrences = file.source.occurrences.iter().filter(|_| file.is_code());
            let indexed: HashSet<_> = occurrences.map(|it| it.span.start).collect();
            for span in mentions.filter(|span| !indexed.contains(&span.start)) {
                self.unresolved
                    .entry((index, span))
                    .or_insert("a string, a comment or other text that is not indexed as code");
            }
        }
    }

    fn finish(self) -> Result<Plan> {
        let files = self.project.files;
        let edited = self.edits.keys().map(|(file, _)| *file);
        let changed: BTreeSet<_> = edited.chain(self.moves.keys().copied()).collect();
        let mut plan = Plan::default();
        for index in changed {
            let file = &files[index];
            if let Some(error) = file.describe_error() {
                return Err(format!("a file that it must edit has a syntax error at {error}"));
            }
            let root = file.path.ancestors().nth(file.name.split('/').count());
            let move_to = root.zip(self.moves.get(&index)).map(|(root, name)| root.join(name));
            let digest = compute_digest(&file.source.text);
            plan.files.push(PlannedFile {
                file: file.name.clone(),
                path: file.path.clone(),
                digest,
                move_to,
            });
        }
        let locate = |(file, span): (usize, Span)| {
            let source = &files[file].source;
            (
                files[file].name.clone(),
                source.get_position(span.start),
                source.get_text(span).to_owned(),
            )
        };
        for (key, new) in self.edits {
            let (file, Position { line, column }, old) = locate(key);
            plan.edits.push(Edit { file, line, column, old, new });
        }
        for (key, reason) in self.unresolved {
            let (file, Position { line, column }, text) = locate(key);
            plan.unresolved.push(Unresolved { file, line, column, text, reason });
        }
        for file in files.iter().filter(|file| file.is_code()) {
            if let Some(error) = &file.source.error {
                let Position { line, column } = file.source.get_position(error.offset);
                let (file, text) = (file.name.clone(), error.message.clone());
                let reason = "a syntax error hides the rest of this file";
                plan.unresolved.push(Unresolved { file, line, column, text, reason });
            }
        }
        Ok(plan)
    }
}
