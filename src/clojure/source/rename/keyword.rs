//! Renames a namespaced keyword, and the locals that destructure it.

use super::super::file::Role;
use super::super::project::Site;
use super::super::resolution::split_keyword;
use super::super::syntax::split_symbol;
use super::{Planner, Result};

impl<'files> Planner<'_, 'files> {
    pub(super) fn rename_keyword(&mut self, old: &str, new: &str) -> Result<()> {
        let project = self.project;
        let ((Some(old_namespace), old_name), (Some(namespace), name)) =
            (split_symbol(old), split_symbol(new))
        else {
            return Err("both keywords must have a namespace".to_owned());
        };
        for site in project.list_sites() {
            match project.resolve_keyword(&site).map(|it| (it.namespace, it.name)) {
                Some(found) if found == (namespace, name) => {
                    return Err(format!(":{new} is already used at {}", self.describe_site(&site)));
                }
                Some(found) if found == (old_namespace, old_name) => {
                    self.rename_keyword_site(
                        &site,
                        (namespace != old_namespace).then_some(namespace),
                        name,
                    )?;
                }
                _ => {}
            }
        }
        if self.edits.is_empty() && self.unresolved.is_empty() {
            return Err(format!("no file in the project's source directories uses :{old}"));
        }
        self.add_mentions(|_, word| match split_keyword(word) {
            (_, name) if name != old_name => false,
            (spelling, _) => {
                spelling.starts_with("::") || spelling.trim_start_matches(':') == old_namespace
            }
        });
        Ok(())
    }

    /// `namespace` is None if it stays the same.
    fn rename_keyword_site(
        &mut self,
        site: &Site<'files>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<()> {
        let (text, span) = (site.get_text(), site.occurrence.span);
        let old_name = split_keyword(text).1;
        if let Role::DestructuredKey { directive, local } = site.occurrence.role {
            if namespace.is_some()
                && self.project.resolve_keyword(&site.move_to(directive as usize)).is_some()
            {
                self.add_unresolved(site, "its :keys vector has the old namespace");
                return Ok(());
            }
            if name != old_name {
                self.rename_local(site, local, name)?;
            }
        }
        match namespace {
            None => self.add_edit(site.file, span.take_suffix(old_name.len()), name),
            Some(namespace) => {
                let colon = if text.starts_with(':') { ":" } else { "" };
                self.add_edit(site.file, span, &format!("{colon}{namespace}/{name}"));
            }
        }
        Ok(())
    }

    /// Renames the uses of the local that `binding` binds.
    fn rename_local(&mut self, binding: &Site<'files>, local: u32, name: &str) -> Result<()> {
        let visible = binding.source.locals[local as usize].visible;
        for site in self.project.list_form_sites(binding.file, binding.form_index) {
            if site.occurrence.role == (Role::Local { local }) {
                self.check_capture(&site, name)?;
                self.add_edit(site.file, site.occurrence.span, name);
            } else if site.get_text() == name && visible.contains(site.occurrence.span.start) {
                return Err(format!(
                    "the renamed local would capture {name} at {}",
                    self.describe_site(&site)
                ));
            }
        }
        Ok(())
    }
}
