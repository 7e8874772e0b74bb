//! Renames a namespace, with its Java package and its keywords, and moves its files.

use super::super::file::{Load, Role};
use super::super::project::{Site, to_loaded_stem, to_resource_stem};
use super::super::resolution::split_keyword;
use super::super::syntax::split_symbol;
use super::{Planner, Result};

impl<'files> Planner<'_, 'files> {
    pub(super) fn rename_namespace(&mut self, old: &str, new: &str) -> Result<()> {
        let project = self.project;
        if new.contains('/') || new.split('.').any(str::is_empty) {
            return Err(format!("{new} is not a valid name for a namespace"));
        }
        let main_file = (project.find_main_file(old).filter(|it| project.files[*it].is_writable))
            .filter(|_| project.namespaces.contains_key(old))
            .ok_or_else(|| format!("no file in the project's source directories declares {old}"))?;
        if project.namespaces.contains_key(new) {
            return Err(format!("the namespace {new} already exists"));
        }
        self.add_move(main_file, &to_resource_stem(new))?;
        // `load` resolves a relative path against the directory of the namespace.
        for load in project.namespaces[old].scopes.iter().flat_map(|scope| &scope.loads) {
            if let (Load::Resource(path), Some(file)) = (load, project.find_loaded_file(old, load))
            {
                self.add_move(file, &to_loaded_stem(new, path))?;
            }
        }
        for site in project.list_sites() {
            self.rename_in_site(&site, old, new)?;
        }
        let (package, stem) = (old.replace('-', "_"), to_resource_stem(old));
        self.add_mentions(|_, word| {
            let word = word.trim_start_matches([':', '/']);
            let path = word.trim_end_matches(".clj").trim_end_matches(".cljc");
            word.split('/').next() == Some(old)
                || path == stem
                || word.rsplit_once('.').is_some_and(|(prefix, class)| {
                    prefix == package && class.starts_with(char::is_uppercase)
                })
        });
        Ok(())
    }

    fn add_move(&mut self, index: usize, stem: &str) -> Result<()> {
        let name = &self.project.files[index].name;
        match self.project.find_resource(stem) {
            Some(other) if other == index => {}
            Some(other) => {
                return Err(format!("the file {} already exists", self.project.files[other].name));
            }
            None => {
                let extension = if name.ends_with(".cljc") { "cljc" } else { "clj" };
                self.moves.insert(index, format!("{stem}.{extension}"));
            }
        }
        Ok(())
    }

    fn rename_in_site(&mut self, site: &Site<'files>, old: &str, new: &str) -> Result<()> {
        let (text, span) = (site.get_text(), site.occurrence.span);
        match site.occurrence.role {
            Role::Namespace { prefix } => {
                let prefix =
                    prefix.map_or(String::new(), |it| site.source.get_namespace_name(it) + ".");
                if old.strip_prefix(&prefix) == Some(text) {
                    // A name in a prefix list cannot have a period.
                    let suffix = (new.strip_prefix(&prefix).filter(|it| prefix.is_empty() || !it.contains('.')))
                        .ok_or_else(|| format!("the prefix list at {} cannot express {new}; write that libspec in full first", self.describe_site(site)))?;
                    self.add_edit(site.file, span, suffix);
                }
            }
            Role::Package if text == old.replace('-', "_") => {
                self.add_edit(site.file, span, &new.replace('-', "_"))
            }
            // `::name` follows its namespace, so every other spelling of that keyword must too.
            Role::Keyword { .. } | Role::MapPrefix | Role::DestructuredKey { .. } => {
                let spelling = if site.occurrence.role == Role::MapPrefix {
                    text
                } else {
                    split_keyword(text).0
                };
                if spelling.strip_prefix(':').unwrap_or(spelling) == old {
                    self.add_edit(
                        site.file,
                        span.take_prefix(spelling.len()).take_suffix(old.len()),
                        new,
                    );
                }
            }
            Role::Quoted if text == old && old.contains('.') => self.add_edit(site.file, span, new),
            Role::Quoted if text == old => self.add_unresolved(site, "a quoted symbol"),
            Role::Reference | Role::Quoted => self.rename_in_symbol(site, old, new)?,
            _ => {}
        }
        Ok(())
    }

    fn rename_in_symbol(&mut self, site: &Site<'files>, old: &str, new: &str) -> Result<()> {
        let project = self.project;
        let (text, span) = (site.get_text(), site.occurrence.span);
        if split_symbol(text).0 == Some(old) && project.find_alias(site, old).is_none() {
            if project.find_alias(site, new).is_some() {
                return Err(format!(
                    "the alias {new} would capture the reference at {}",
                    self.describe_site(site)
                ));
            }
            self.add_edit(site.file, span.take_prefix(old.len()), new);
        } else if text == old && old.contains('.') {
            // In a syntax quote or a macro's arguments, as in `(require 'app.core)`.
            self.add_edit(site.file, span, new);
        } else if let Some(target) = project.resolve(site)
            && let Some(package) = target.package_span
            && target.namespace.as_deref() == Some(old)
            && project.find_definition(old, target.name).is_some()
            && !project.namespaces.contains_key(text)
        {
            self.add_edit(site.file, package, &new.replace('-', "_"));
        }
        Ok(())
    }
}
