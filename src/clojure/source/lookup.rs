//! Finds the top-level form of a var or a site.

use serde::{Deserialize, Serialize};

use super::file::{DefinitionKind, Form, SourceFile};
use super::position::Span;
use super::syntax::split_symbol;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct FormQuery {
    /// The var's name, without its namespace.
    pub name: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// `line` is inside the form, which need not define `name`.
    pub is_site: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FoundForm {
    pub line: u32,
    /// With the comments directly above it, and LF line ends.
    pub source: String,
    /// The name of the var that it defines.
    pub defines: Option<String>,
    /// The file no longer has the loaded form at the loaded position.
    pub has_changed: bool,
}

/// `loaded` is the version of the file that the position refers to, if that is not `file`.
pub fn find_form(
    file: &SourceFile,
    loaded: Option<&SourceFile>,
    query: &FormQuery,
) -> Option<FoundForm> {
    let counterpart = loaded.and_then(|loaded| {
        let before = &loaded.forms[find_index(loaded, query)?.0];
        let index = find_counterpart(file, loaded, before)?;
        let after = &file.forms[index];
        let has_moved =
            loaded.lines.get_line(before.span.start) != file.lines.get_line(after.span.start);
        Some((index, has_moved || before.digest != after.digest))
    });
    let (index, has_changed) = counterpart.or_else(|| {
        find_index(file, query).map(|(index, has_moved)| (index, has_moved || loaded.is_some()))
    })?;
    let form = &file.forms[index];
    let span = Span { start: find_comments_start(file, index), ..form.span };
    let get_rank = |kind| kind == DefinitionKind::Type;
    let own = form.definitions.iter().min_by_key(|it| (it.name != query.name, get_rank(it.kind)));
    Some(FoundForm {
        line: file.lines.get_line(form.span.start),
        source: file.get_text(span).replace("\r\n", "\n").replace('\r', "\n"),
        defines: own.map(|it| it.name.clone()),
        has_changed,
    })
}

fn defines(form: &Form, name: &str) -> bool {
    form.definitions.iter().any(|it| it.name == name && it.kind != DefinitionKind::Declaration)
}

/// The index of the form, and whether it was found only by name, away from the given line.
fn find_index(file: &SourceFile, query: &FormQuery) -> Option<(usize, bool)> {
    let at_position = find_at_position(file, query);
    if query.is_site {
        return Some((at_position?, false));
    }
    let by_name = || file.forms.iter().rposition(|form| defines(form, &query.name));
    // A `declare` below the definition overwrites the var's position.
    let declares = |index: usize| {
        let form = &file.forms[index];
        !defines(form, &query.name) && form.definitions.iter().any(|it| it.name == query.name)
    };
    if at_position.is_some_and(declares) {
        return Some((by_name().or(at_position)?, false));
    }
    // A macro can define names that appear nowhere in its call, but these define only their own.
    let plausible = at_position.filter(|index| {
        let form = &file.forms[*index];
        let head = list_names(file, form).next().unwrap_or_default();
        defines(form, &query.name)
            || !matches!(head, "def" | "defn" | "defn-" | "defmacro" | "defonce" | "ns")
    });
    let mentions = |index: &usize| {
        let form = &file.forms[*index];
        defines(form, &query.name) || list_names(file, form).any(|it| it == query.name)
    };
    (plausible.filter(mentions).map(|index| (index, false)))
        .or_else(|| Some((by_name()?, query.line.is_some())))
        .or(plausible.map(|index| (index, false)))
}

fn list_names<'file>(file: &'file SourceFile, form: &Form) -> impl Iterator<Item = &'file str> {
    file.occurrences[form.occurrences.clone()]
        .iter()
        .map(|it| split_symbol(file.get_text(it.span)).1)
}

/// Several forms can share a line, as they often do in an eval.
fn find_at_position(file: &SourceFile, query: &FormQuery) -> Option<usize> {
    let line = query.line?;
    let first = file.forms.partition_point(|form| file.lines.get_line(form.span.end - 1) < line);
    let end = file.forms.partition_point(|form| file.lines.get_line(form.span.start) <= line);
    let by_column = query.column.and_then(|column| {
        let offset = file.lines.find_offset(&file.text, super::Position { line, column })?;
        (first..end).rfind(|index| file.forms[*index].span.start <= offset)
    });
    let mentions = |index: &usize| list_names(file, &file.forms[*index]).any(|it| it == query.name);
    by_column
        .or_else(|| (first..end).find(|index| defines(&file.forms[*index], &query.name)))
        .or_else(|| (first..end).find(mentions))
        .or_else(|| (first..end).next())
}

/// The form of `file` that is the current version of `form`, which is in `loaded`.
fn find_counterpart(file: &SourceFile, loaded: &SourceFile, form: &Form) -> Option<usize> {
    fn get_method<'file>(file: &'file SourceFile, form: &Form) -> Option<[&'file str; 2]> {
        let method = form.methods.first()?;
        Some(
            [file.occurrences[method.multimethod].span, method.dispatch]
                .map(|it| file.get_text(it)),
        )
    }
    let method = get_method(loaded, form);
    let is_successor = |other: &Form| match form.definitions.first() {
        Some(definition) => defines(other, &definition.name),
        None => method.is_some() && get_method(file, other) == method,
    };
    (file.forms.iter().position(|other| other.digest == form.digest))
        .or_else(|| file.forms.iter().rposition(is_successor))
}

/// Where the comment lines directly above a form begin.
fn find_comments_start(file: &SourceFile, index: usize) -> u32 {
    let start = file.forms[index].span.start;
    let floor = index.checked_sub(1).map_or(0, |previous| file.forms[previous].span.end);
    let line = file.lines.get_line(start);
    let mut top = start;
    for above in (1..=line).rev() {
        let Some(line_start) = file.lines.get_line_start(above).filter(|it| *it >= floor) else {
            break;
        };
        let text = file.get_text(Span { start: line_start, end: top }).trim_start();
        if (above == line && !text.is_empty()) || (above < line && !text.starts_with(';')) {
            break;
        }
        top = line_start;
    }
    top
}
