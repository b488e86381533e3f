//! Reads a crate's modules, and finds which module each path in them leads to.
//!
//! Comments, and items under `#[cfg(test)]`, are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, UseTree};

/// The names from a crate's root to a module, or those of a path as it is written.
pub type Names = Vec<String>;

/// No real chain of re-exports is this long. It ends the search through glob imports that lead to each other.
const MOST_HOPS: usize = 8;

/// A crate's modules.
#[derive(Default)]
pub struct Crate(pub BTreeMap<Names, Module>);

/// What one module defines and names.
#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Each path that it uses, with its line.
    pub paths: Vec<(Names, usize)>,
    definitions: BTreeSet<String>,
    imports: BTreeMap<String, Names>,
    globs: Vec<Names>,
}

impl Crate {
    /// Reads the crate whose root is the file `lib`.
    pub fn read(lib: &Path) -> Result<Self> {
        let mut all = Self::default();
        all.add(Names::new(), lib, &parse(lib)?.items, lib.parent().context("a crate's root is in a folder")?)?;
        Ok(all)
    }

    /// The files of the module's children are in `folder`.
    fn add(&mut self, name: Names, file: &Path, items: &[Item], folder: &Path) -> Result<()> {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items.iter().filter(|item| !is_for_tests(item)) {
            let Item::Mod(child) = item else {
                module.definitions.extend(defined_name(item).map(Ident::to_string));
                module.visit_item(item);
                continue;
            };
            let child_name = [&name[..], &[child.ident.to_string()]].concat();
            let folder = folder.join(child.ident.to_string());
            if let Some((_, items)) = &child.content {
                self.add(child_name, file, items, &folder)?;
            } else {
                let beside = folder.with_extension("rs");
                let file = if beside.exists() { beside } else { folder.join("mod.rs") };
                self.add(child_name, &file, &parse(&file)?.items, &folder)?;
            }
        }
        self.0.insert(name, module);
        Ok(())
    }

    /// The modules that `path` leads through from `start`: each that re-exports it, and last the one that defines it.
    /// It is empty for a local name, and may end early for what another crate defines.
    pub fn resolve(&self, start: &Names, path: &[String]) -> Vec<Names> {
        let mut reached = Vec::new();
        self.follow(start.clone(), path, MOST_HOPS, &mut reached);
        reached
    }

    /// Says whether the path was found.
    fn follow(&self, mut at: Names, path: &[String], hops: usize, reached: &mut Vec<Names>) -> bool {
        let Some((first, rest)) = path.split_first() else {
            reached.push(at);
            return true;
        };
        let Some(module) = self.0.get(&at).filter(|_| hops > 0) else { return false };
        let child = [&at[..], std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ if self.0.contains_key(&child) => at = child,
            _ if module.definitions.contains(first) => return self.follow(at, &[], hops, reached),
            _ => {
                if let Some(import) = module.imports.get(first) {
                    reached.push(at.clone());
                    self.follow(at, &[import, rest].concat(), hops - 1, reached);
                    return true;
                }
                let mut through = module.globs.iter().map(|glob| [glob, path].concat());
                return through.any(|path| self.follow(at.clone(), &path, hops - 1, reached));
            }
        }
        self.follow(at, rest, hops, reached)
    }
}

impl Module {
    fn import(&mut self, mut path: Names, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(path.clone(), tree)),
            UseTree::Glob(glob) => {
                self.globs.push(path.clone());
                return self.paths.push((path, glob.star_token.span.start().line));
            }
            UseTree::Name(only) => (&only.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.imports.insert(alias.or(path.last().cloned()).unwrap_or_default(), path.clone());
        self.paths.push((path, name.span().start().line));
    }

    /// A lone name counts only if it is in upper case, as a type from a glob import is and a local variable is not.
    fn note(&mut self, path: &[Ident]) {
        let counts = |first: &&Ident| path.len() > 1 || first.to_string().starts_with(char::is_uppercase);
        if let Some(first) = path.first().filter(counts) {
            self.paths.push((path.iter().map(Ident::to_string).collect(), first.span().start().line));
        }
    }

    /// A macro's arguments have no grammar, so each run of names with `::` between them counts as a path.
    fn scan(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => path.push(name),
                TokenTree::Ident(name) => self.note(&std::mem::replace(&mut path, vec![name])),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => self.note(&std::mem::take(&mut path)),
            }
            colons = 0;
        }
        self.note(&path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Names::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&path.segments.iter().map(|segment| segment.ident.clone()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone());
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !has_cfg_test(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// Parses a file of Rust.
pub fn parse(file: &Path) -> Result<syn::File> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))
}

fn defined_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(it) => Some(&it.ident),
        Item::Enum(it) => Some(&it.ident),
        Item::Fn(it) => Some(&it.sig.ident),
        Item::Macro(it) => it.ident.as_ref(),
        Item::Static(it) => Some(&it.ident),
        Item::Struct(it) => Some(&it.ident),
        Item::Trait(it) => Some(&it.ident),
        Item::Type(it) => Some(&it.ident),
        _ => None,
    }
}

fn is_for_tests(item: &Item) -> bool {
    has_cfg_test(match item {
        Item::Const(it) => &it.attrs,
        Item::Fn(it) => &it.attrs,
        Item::Impl(it) => &it.attrs,
        Item::Mod(it) => &it.attrs,
        Item::Struct(it) => &it.attrs,
        Item::Use(it) => &it.attrs,
        _ => return false,
    })
}

fn has_cfg_test(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<Ident>().is_ok_and(|name| name == "test"))
}
