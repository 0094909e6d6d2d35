//! Parses a crate into modules, and collects the names, paths and string literals of each. Test code is skipped.
//!
//! Macros are not expanded. Their tokens are searched for paths and strings instead.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, ImplItem, Item, ItemMod, Lit, LitStr, Meta, Token, UseTree, Visibility};

/// The segments of a path, such as `["crate", "http", "Route"]`.
pub type Segments = Vec<String>;

/// The modules of a crate, by their path from its root. The root's path is empty.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// The names of the items that it defines, other than modules.
    pub items: BTreeSet<String>,
    /// Each name that a `use` brings in, with the path that it stands for.
    pub imports: Vec<(String, Segments)>,
    /// The paths of its `use path::*` declarations, each with whether it is `pub`.
    pub globs: Vec<(Segments, bool)>,
    /// The names that are `pub` in any form. Only these reach a `*` import from outside the module.
    pub public: BTreeSet<String>,
    /// Every path that it mentions, with its line.
    pub paths: Vec<(Segments, usize)>,
    /// Every string literal outside documentation, with its line.
    pub strings: Vec<(String, usize)>,
}

/// Parses the crate whose root file is `root`.
pub fn parse_crate(root: &Path) -> Modules {
    let mut modules = Modules::new();
    parse_file(&mut modules, Vec::new(), root, folder_of(root));
    modules
}

fn parse_file(modules: &mut Modules, path: Segments, file: &Path, children_folder: &Path) {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    if !is_test_only(&syntax.attrs) {
        add_module(modules, path, file, children_folder, &syntax.items);
    }
}

fn add_module(modules: &mut Modules, path: Segments, file: &Path, children_folder: &Path, items: &[Item]) {
    let mut module = Module { file: file.into(), ..Module::default() };
    for item in items {
        let Item::Mod(child) = item else {
            module.visit_item(item);
            continue;
        };
        if is_test_only(&child.attrs) {
            continue;
        }
        let name = child.ident.to_string();
        module.public.extend(is_public(&child.vis).then(|| name.clone()));
        let folder = children_folder.join(name.trim_start_matches("r#"));
        let child_path = [path.as_slice(), &[name]].concat();
        if let Some((_, items)) = &child.content {
            add_module(modules, child_path, file, &folder, items);
        } else if let Some(explicit) = path_attribute(child) {
            let child_file = folder_of(file).join(explicit);
            parse_file(modules, child_path, &child_file, folder_of(&child_file));
        } else {
            let flat = folder.with_extension("rs");
            let child_file = if flat.exists() { flat } else { folder.join("mod.rs") };
            parse_file(modules, child_path, &child_file, &folder);
        }
    }
    modules.insert(path, module);
}

fn folder_of(file: &Path) -> &Path {
    file.parent().expect("a source file is in a folder")
}

fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("test") || requires_test(&attribute.meta))
}

/// True for `cfg(test)` and `cfg(all(test, …))`, but not for `cfg(not(test))` or `cfg(any(test, …))`.
fn requires_test(condition: &Meta) -> bool {
    match condition {
        Meta::Path(path) => path.is_ident("test"),
        Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|conditions| conditions.iter().any(requires_test)),
        _ => false,
    }
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

/// An item's attributes, the name that it defines, and whether it is `pub`.
fn describe(item: &Item) -> (&[Attribute], Option<&syn::Ident>, bool) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident), is_public(&item.vis)),
        Item::Static(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Type(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Union(item) => (&item.attrs, Some(&item.ident), is_public(&item.vis)),
        Item::Impl(item) => (&item.attrs, None, false),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref(), false),
        Item::Mod(item) => (&item.attrs, None, false),
        Item::Use(item) => (&item.attrs, None, is_public(&item.vis)),
        _ => (&[], None, false),
    }
}

fn line(span: Span) -> usize {
    span.start().line
}

impl Module {
    fn add_use(&mut self, mut prefix: Segments, tree: &UseTree, is_public: bool) {
        let (ident, alias) = match tree {
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_use(prefix, &path.tree, is_public);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix.clone(), tree, is_public));
            }
            UseTree::Glob(glob) => {
                self.paths.push(([prefix.as_slice(), &["self".into()]].concat(), line(glob.star_token.span)));
                return self.globs.push((prefix, is_public));
            }
        };
        if ident != "self" {
            prefix.push(ident.to_string());
        }
        let name = alias.or_else(|| prefix.last().cloned()).unwrap_or_default();
        self.paths.push((prefix.clone(), line(ident.span())));
        self.public.extend(is_public.then(|| name.clone()));
        self.imports.push((name, prefix));
    }

    /// Collects the paths and strings among the arguments of a macro or an attribute.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is =
            |token: &TokenTree, char| matches!(token, TokenTree::Punct(punct) if punct.as_char() == char);
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Literal(literal) => self.visit_lit(&Lit::new(literal.clone())),
                TokenTree::Ident(ident) => match &tokens[..index] {
                    [.., TokenTree::Ident(_), first, second] if is(first, ':') && is(second, ':') => {
                        if let Some((path, _)) = self.paths.last_mut() {
                            path.push(ident.to_string());
                        }
                    }
                    _ => self.paths.push((vec![ident.to_string()], line(ident.span()))),
                },
                TokenTree::Punct(_) => {}
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name, is_public) = describe(item);
        if is_test_only(attributes) {
            return;
        }
        self.items.extend(name.map(ToString::to_string));
        self.public.extend(name.filter(|_| is_public).map(ToString::to_string));
        match item {
            Item::Use(item) if item.leading_colon.is_none() => {
                self.add_use(Vec::new(), &item.tree, is_public)
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test_only(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    /// `pub(in path)` is not a use of that path.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        let first_string = self.strings.len();
        self.add_tokens(list.tokens.clone());
        // Serde names functions in strings, as in `with = "crate::json"`.
        for (text, line) in &self.strings[first_string..] {
            if text.contains("::") {
                self.paths.push((text.split("::").map(String::from).collect(), *line));
            }
        }
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        self.add_tokens(invocation.tokens.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (&path.leading_colon, path.segments.first()) {
            let segments = path.segments.iter().map(|segment| segment.ident.to_string());
            self.paths.push((segments.collect(), line(first.ident.span())));
        }
        visit::visit_path(self, path);
    }

    fn visit_lit_str(&mut self, literal: &LitStr) {
        self.strings.push((literal.value(), line(literal.span())));
    }
}
