//! Renames a var, or a type with its constructors.

use std::collections::HashSet;

use super::super::file::{DefinitionKind, Role};
use super::super::project::Site;
use super::super::syntax::split_symbol;
use super::{Planner, Result};

/// A call of one of these never reaches a var of the same name.
const RESERVED_NAMES: [&str; 24] = [
    "def", "if", "do", "quote", "var", "recur", "throw", "try", "catch", "finally", "new", "set!",
    "let*", "fn*", "loop*", "letfn*", "case*", "reify*", "ns", "in-ns", "&", "nil", "true",
    "false",
];

impl<'files> Planner<'_, 'files> {
    pub(super) fn rename_var(&mut self, old: &str, new: &str) -> Result<()> {
        let (namespace, old_name) = split_symbol(old);
        let namespace = namespace.unwrap_or_default();
        let (new_namespace, new_name) = split_symbol(new);
        if new_namespace.is_some_and(|it| it != namespace) {
            return Err(format!("{new} is in another namespace, and a rename does not move code"));
        }
        if RESERVED_NAMES.contains(&new_name) || new_name.contains(['.', '/']) {
            return Err(format!("{new_name} is not a valid name for a var"));
        }
        let defined = (self.project.find_definition(namespace, old_name))
            .filter(|it| self.project.files[it.file].is_writable)
            .ok_or_else(|| {
                format!("no file in the project's source directories defines {old} by name")
            })?;
        let prefixes = match defined.definition.kind {
            DefinitionKind::Constructor => {
                return Err(format!("{old} is a constructor; rename its type"));
            }
            DefinitionKind::Type => &["", "->", "map->"][..],
            _ => &[""],
        };
        for prefix in prefixes {
            let [old_name, new_name] = [old_name, new_name].map(|name| format!("{prefix}{name}"));
            self.rename_name(namespace, &old_name, &new_name)?;
        }
        Ok(())
    }

    fn rename_name(&mut self, namespace: &str, old: &str, new: &str) -> Result<()> {
        let project = self.project;
        let Some(defined) = project.find_definition(namespace, old) else { return Ok(()) };
        let is_method = defined.definition.kind == DefinitionKind::ProtocolMethod;
        // The namespaces in which the new name will mean this var without a qualifier.
        let mut referring = HashSet::from([namespace]);
        for (name, other) in &project.namespaces {
            let refers = |it: &&&super::super::file::Refer| {
                it.name == old && it.namespace.replace('_', "-") == namespace.replace('_', "-")
            };
            let is_referred_whole = !defined.definition.is_private
                && project.list_referred_whole(name, old).any(|it| it == namespace);
            if is_referred_whole || other.refers.get(old).filter(refers).is_some() {
                referring.insert(name);
            }
        }
        self.check_collisions(&referring, new)?;

        let mut using_files = HashSet::from([defined.file]);
        for site in project.list_sites() {
            let text = site.get_text();
            if is_method && text.strip_prefix(':') == Some(old) && !site.form.protocols.is_empty() {
                self.add_unresolved(&site, "a keyword that may name this method, as in extend");
            }
            let Some(target) = project.resolve(&site) else { continue };
            let is_spelled = |name| site.source.get_text(target.name_span) == name;
            if is_spelled(new) && !target.is_qualified && referring.contains(site.namespace) {
                self.check_shadowing(&site, new)?;
            }
            if target.name != old || target.namespace.as_deref() != Some(namespace) {
                continue;
            }
            using_files.insert(site.file);
            if site.occurrence.role == Role::Quoted {
                self.add_unresolved(&site, "a quoted symbol");
            } else if is_spelled(old) {
                if !target.is_qualified
                    && site.occurrence.role == Role::Reference
                    && !site.occurrence.context.is_template
                {
                    self.check_capture(&site, new)?;
                }
                self.add_edit(site.file, target.name_span, new);
            }
        }

        let aliases: HashSet<_> = (project.files.iter().enumerate())
            .flat_map(|(index, file)| {
                file.source.scopes.iter().flat_map(|it| &it.aliases).map(move |it| (index, it))
            })
            .filter_map(|(index, (alias, aliased))| {
                (aliased == namespace).then_some((index, &**alias))
            })
            .collect();
        self.add_mentions(|file, word| match split_symbol(word) {
            (_, name) if name != old => false,
            (Some(qualifier), _) => qualifier == namespace || aliases.contains(&(file, qualifier)),
            (None, _) => using_files.contains(&file),
        });
        Ok(())
    }

    fn check_collisions(&self, namespaces: &HashSet<&str>, new: &str) -> Result<()> {
        for namespace in namespaces {
            let mut owners =
                [*namespace].into_iter().chain(self.project.list_referred_whole(namespace, new));
            let find_visible = |owner| {
                self.project
                    .find_definition(owner, new)
                    .filter(|it| owner == *namespace || !it.definition.is_private)
            };
            if let Some(other) = owners.find_map(find_visible) {
                let position = self.describe_position(other.file, other.definition.name_span.start);
                return Err(format!(
                    "{new} would collide in {namespace} with the definition at {position}"
                ));
            }
            if let Some(refer) = self.project.namespaces[namespace].refers.get(new) {
                return Err(format!(
                    "{new} would collide in {namespace}, which refers it from {}",
                    refer.namespace
                ));
            }
        }
        Ok(())
    }

    /// `site` uses the name `new` for something else, such as a var of `clojure.core`.
    fn check_shadowing(&self, site: &Site, new: &str) -> Result<()> {
        if site.occurrence.role == Role::Quoted {
            return Ok(());
        }
        Err(format!(
            "the renamed var would capture the existing reference to {new} at {}",
            self.describe_site(site)
        ))
    }
}
