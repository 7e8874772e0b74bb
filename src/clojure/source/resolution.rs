//! Resolves symbols and keywords through aliases, refers and imports.

use std::borrow::Cow;

use super::file::{DefinitionKind, FormKind, Role};
use super::position::Span;
use super::project::{Project, Site};
use super::syntax::split_symbol;

/// The var that a symbol names. A class counts as a var of the namespace that defines it.
#[derive(Debug, Clone)]
pub(super) struct Target<'files> {
    /// None for an unqualified name that no indexed file defines.
    pub namespace: Option<Cow<'files, str>>,
    pub name: &'files str,
    /// The part of the symbol that spells the name, or the name that `:rename` assigned.
    pub name_span: Span,
    /// The part that spells the Java package of a class.
    pub package_span: Option<Span>,
    pub is_qualified: bool,
    /// The site's own namespace cannot be meant, as when it defines the name only further down.
    pub excludes_own: bool,
}

pub(super) struct Keyword<'files> {
    pub namespace: &'files str,
    pub name: &'files str,
}

impl<'files> Project<'files> {
    pub(super) fn find_alias(&self, site: &Site<'files>, alias: &str) -> Option<&'files str> {
        let own = &site.source.scopes[site.form.scope];
        let scopes =
            [own].into_iter().chain(self.namespaces[site.namespace].scopes.iter().copied());
        scopes.flat_map(|scope| &scope.aliases).find(|it| it.0 == alias).map(|it| &*it.1)
    }

    /// The namespaces that `namespace` refers whole, unless it excludes `name` from them.
    pub(super) fn list_referred_whole(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'files str> {
        (self.namespaces[namespace].scopes.iter().flat_map(|scope| &scope.refer_all))
            .filter(move |(_, excluded)| !excluded.iter().any(|it| it == name))
            .map(|(referred, _)| &**referred)
    }

    fn to_namespace(&self, package: &'files str) -> Cow<'files, str> {
        self.packages.get(package).copied().unwrap_or(package).into()
    }

    pub(super) fn resolve(&self, site: &Site<'files>) -> Option<Target<'files>> {
        let (text, span) = (site.get_text(), site.occurrence.span);
        let in_namespace = |namespace| Target {
            namespace,
            name: text,
            name_span: span,
            package_span: None,
            is_qualified: true,
            excludes_own: true,
        };
        match site.occurrence.role {
            Role::Reference | Role::Quoted | Role::Definition => Some(match split_symbol(text) {
                (None, _) => self.resolve_simple(site, span),
                (Some(qualifier), name) => self.resolve_qualified(site, qualifier, name),
            }),
            Role::Refer { namespace } => {
                Some(in_namespace(Some(site.source.get_namespace_name(namespace).into())))
            }
            Role::Import { package } => {
                let package = site.move_to(package as usize).get_text();
                Some(in_namespace(Some(self.to_namespace(package))))
            }
            Role::Implementation { protocol } => {
                let namespace = self.resolve(&site.move_to(protocol as usize))?.namespace?;
                let defined = self.find_definition(&namespace, text);
                defined
                    .is_none_or(|it| it.definition.kind == DefinitionKind::ProtocolMethod)
                    .then(|| in_namespace(Some(namespace)))
            }
            _ => None,
        }
    }

    fn resolve_qualified(
        &self,
        site: &Site<'files>,
        qualifier: &'files str,
        name: &'files str,
    ) -> Target<'files> {
        let span = site.occurrence.span;
        let aliased = self.find_alias(site, qualifier);
        if aliased.is_none() && !self.namespaces.contains_key(qualifier) {
            // `Type/member` refers to the type.
            let class = self.resolve_simple(site, span.take_prefix(qualifier.len()));
            let defined =
                class.namespace.as_ref().and_then(|it| self.find_definition(it, class.name));
            if defined.is_some_and(|it| it.definition.kind == DefinitionKind::Type) {
                return class;
            }
        }
        Target {
            namespace: Some(aliased.unwrap_or(qualifier).into()),
            name,
            name_span: span.take_suffix(name.len()),
            package_span: None,
            is_qualified: true,
            excludes_own: true,
        }
    }

    fn resolve_simple(&self, site: &Site<'files>, span: Span) -> Target<'files> {
        let text = site.source.get_text(span);
        let text = text.strip_suffix('.').unwrap_or(text);
        let name_span = span.take_prefix(text.len());
        let mut target = Target {
            namespace: None,
            name: text,
            name_span,
            package_span: None,
            is_qualified: false,
            excludes_own: false,
        };
        let namespace = &self.namespaces[site.namespace];
        // A referred name cannot also be defined, whatever a macro named `def…` suggests.
        if let Some(refer) = namespace.refers.get(text) {
            let owner = match refer.is_class {
                true => self.to_namespace(&refer.namespace),
                false => refer.namespace.as_str().into(),
            };
            return Target { namespace: Some(owner), name: &refer.name, ..target };
        }
        if let Some(defined) = namespace.definitions.get(text) {
            target.excludes_own = defined.file == site.file
                && span.start < defined.form.span.start
                && !site.occurrence.context.is_template
                && site.form.kind != FormKind::Comment;
            if !target.excludes_own {
                return Target { namespace: Some(site.namespace.into()), ..target };
            }
        }
        if let Some((package, name)) = text.rsplit_once('.') {
            return Target {
                namespace: Some(self.to_namespace(package)),
                name,
                name_span: name_span.take_suffix(name.len()),
                package_span: Some(span.take_prefix(package.len())),
                is_qualified: true,
                excludes_own: true,
            };
        }
        let is_public = |owner: &&str| {
            self.find_definition(owner, text).is_some_and(|it| !it.definition.is_private)
        };
        let owner = self.list_referred_whole(site.namespace, text).find(is_public);
        Target { namespace: owner.map(Cow::from), ..target }
    }

    /// Whether `target`, which `site` resolved to, is or may be a var of `namespace`. A library, or
    /// a macro, can define names that the index does not have.
    pub(super) fn may_belong_to(&self, site: &Site, target: &Target, namespace: &str) -> bool {
        if let Some(resolved) = &target.namespace {
            return resolved == namespace;
        }
        let scopes = &self.namespaces[site.namespace].scopes;
        let is_excluded =
            || scopes.iter().flat_map(|it| &it.core_exclusions).any(|it| it == target.name);
        (site.namespace == namespace && !target.excludes_own)
            || (namespace == "clojure.core" && !is_excluded())
            || self.list_referred_whole(site.namespace, target.name).any(|it| it == namespace)
    }

    /// The namespace that `spelling`, a keyword's part before the name, stands for.
    fn resolve_keyword_prefix(
        &self,
        site: &Site<'files>,
        spelling: &'files str,
    ) -> Option<&'files str> {
        match spelling.strip_prefix("::") {
            Some("") => Some(site.namespace),
            Some(alias) => self.find_alias(site, alias),
            None => Some(spelling.trim_start_matches(':')).filter(|it| !matches!(*it, "" | "_")),
        }
    }

    /// None unless the site is a namespaced keyword, or destructures one.
    pub(super) fn resolve_keyword(&self, site: &Site<'files>) -> Option<Keyword<'files>> {
        let (spelling, name) = split_keyword(site.get_text());
        let own = || self.resolve_keyword_prefix(site, spelling);
        let namespace = match site.occurrence.role {
            Role::Keyword { prefix: Some(prefix) } if spelling == ":" => {
                self.resolve_keyword_prefix(site, site.move_to(prefix as usize).get_text())
            }
            Role::Keyword { .. } => own(),
            Role::DestructuredKey { directive, .. } => {
                let directive = self.resolve_keyword(&site.move_to(directive as usize));
                directive.map(|it| it.namespace).or_else(own)
            }
            _ => None,
        };
        Some(Keyword { namespace: namespace?, name })
    }
}

/// The colons and the qualifier of a keyword, and its name.
pub(super) fn split_keyword(keyword: &str) -> (&str, &str) {
    let symbol = keyword.trim_start_matches(':');
    let (qualifier, name) = split_symbol(symbol);
    (&keyword[..keyword.len() - symbol.len() + qualifier.map_or(0, str::len)], name)
}
