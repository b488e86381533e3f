//! Every public name and signature of the last release must still exist.
//!
//! Most of `tickgraph`'s types are re-exported from its internal crates, and `public-api` lists one crate at a time. So
//! this lists each crate, and keeps the items that belong to something `tickgraph` exports. A path is written as a user
//! would write it, so that moving a type between private modules or internal crates changes no line.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use public_api::PublicItem;
use serde_json::Value;

const LISTING: &str = "guards/released-api.txt";
const FRONT: &str = "tickgraph";

/// Auto traits that only a nightly compiler can name.
const UNSTABLE_TRAITS: [&str; 3] = ["std::Freeze", "std::UnsafeUnpin", "std::StructuralPartialEq"];

pub fn check(root: &Path) -> Result<Vec<String>> {
    Ok(missing(&std::fs::read_to_string(LISTING).context(LISTING)?, &list(root, &target_dir()?)?))
}

pub fn renew(root: &Path) -> Result<()> {
    let lines: String = list(root, &target_dir()?)?.iter().map(|line| format!("{line}\n")).collect();
    Ok(std::fs::write(LISTING, lines)?)
}

fn target_dir() -> Result<PathBuf> {
    Ok(std::path::absolute(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))?)
}

fn missing(released: &str, now: &BTreeSet<String>) -> Vec<String> {
    // A function may become `const`.
    let exists = |line: &str| now.contains(line) || now.contains(&line.replacen("pub fn", "pub const fn", 1));
    released.lines().filter(|line| !exists(line)).map(|line| format!("released, but gone or changed: {line}")).collect()
}

/// The API of `tickgraph` with its default features, one item a line.
fn list(root: &Path, target: &Path) -> Result<BTreeSet<String>> {
    let crates = internal_crates(root)?;
    let json_of = |name: &str| target.join("doc").join(name.replace('-', "_")).with_extension("json");
    let mut doc = Command::new("cargo");
    doc.current_dir(root).args(["doc", "--quiet", "--no-deps", "--lib", "--target-dir"]).arg(target);
    doc.env("RUSTDOC", concat!(env!("CARGO_MANIFEST_DIR"), "/rustdoc-json"));
    doc.env("RUSTDOCFLAGS", "-Z unstable-options --output-format json --cap-lints allow");
    for name in crates.iter().map(String::as_str).chain([FRONT]) {
        // An old file must not stand in for one that was not written.
        _ = std::fs::remove_file(json_of(name));
        doc.args(["--package", name]);
    }
    ensure!(doc.status()?.success(), "cargo doc failed");

    let front = items(&json_of(FRONT))?;
    let modules = front.iter().filter_map(|item| Some(item.to_string().strip_prefix("pub mod ")?.to_owned())).collect();
    let mut lines = lines_of(&front, &modules, |_| true);
    // A name that was re-exported may come to be defined in `tickgraph` itself.
    lines.extend(lines.iter().filter_map(|line| as_reexport(line)).collect::<Vec<_>>());
    let exported = reexports(&json_of(FRONT))?;
    for name in &crates {
        let prefix = format!("{}::", name.replace('-', "_"));
        let is_exported = |top: &PublicItem| {
            let line = top.to_string();
            let own_path = paths(&line).find(|path| path.starts_with(&prefix));
            own_path.is_some_and(|path| exported.contains(&format!("{prefix}{}", last_segment(path))))
        };
        lines.extend(lines_of(&items(&json_of(name))?, &modules, is_exported));
    }
    Ok(lines)
}

/// The `pub use` of what `line` defines, if that is at the top of `tickgraph`.
fn as_reexport(line: &str) -> Option<String> {
    let path = paths(line).find(|path| path.starts_with("tickgraph::"))?;
    (!line.starts_with("impl") && path.matches("::").count() == 1).then(|| format!("pub use {path}"))
}

/// The workspace's crates that `tickgraph` may be built from.
fn internal_crates(root: &Path) -> Result<Vec<String>> {
    let output =
        Command::new("cargo").current_dir(root).args(["metadata", "--no-deps", "--format-version=1"]).output()?;
    let metadata: Value = serde_json::from_slice(&output.stdout).context("cargo metadata failed")?;
    let published = metadata["packages"].as_array().into_iter().flatten().filter(|it| it["publish"].is_null());
    Ok(published.filter_map(|it| it["name"].as_str()).filter(|name| *name != FRONT).map(str::to_owned).collect())
}

fn items(json: &Path) -> Result<Vec<PublicItem>> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let hint = || format!("cannot read {}; a new toolchain may need a newer public-api", json.display());
    Ok(api.with_context(hint)?.into_items().collect())
}

/// What a crate re-exports, each as `defining_crate::Name`.
fn reexports(json: &Path) -> Result<BTreeSet<String>> {
    let json: Value = serde_json::from_slice(&std::fs::read(json)?)?;
    let definition = |item: &Value| {
        let path = json["paths"][item["inner"]["use"]["id"].to_string()]["path"].as_array()?;
        Some(format!("{}::{}", path.first()?.as_str()?, path.last()?.as_str()?))
    };
    Ok(json["index"].as_object().context("rustdoc wrote no index")?.values().filter_map(definition).collect())
}

/// The lines of the `items` whose outermost item, such as the type of a method, is `wanted`.
fn lines_of(
    items: &[PublicItem],
    modules: &BTreeSet<String>,
    wanted: impl Fn(&PublicItem) -> bool,
) -> BTreeSet<String> {
    let by_id: HashMap<_, _> = items.iter().map(|item| (item.id(), item)).collect();
    let parent = |item: &PublicItem| by_id.get(&item.parent_id()?).copied();
    let is_module = |item: &PublicItem| item.to_string().starts_with("pub mod ");
    let mut lines = BTreeSet::new();
    for item in items {
        let ancestors = std::iter::successors(Some(item), |item| parent(item).filter(|parent| !is_module(parent)));
        let line = normalize(&item.to_string(), modules);
        // The line of a trait's impl stands for its methods.
        let is_in_trait_impl = parent(item).is_some_and(|parent| is_trait_impl(&parent.to_string()));
        let is_implied = is_in_trait_impl && !line.starts_with("pub type ");
        if ancestors.last().is_some_and(&wanted) && !is_implied && is_promise(&line) {
            lines.insert(line);
        }
    }
    lines
}

fn is_trait_impl(line: &str) -> bool {
    line.starts_with("impl") && line.contains(" for ")
}

/// Lacking an auto trait is no promise, and an `impl` block without bounds says nothing that its items do not.
fn is_promise(line: &str) -> bool {
    let is_unstable = UNSTABLE_TRAITS.iter().any(|name| line.contains(&format!("{name} for ")));
    let is_bare_impl = line.starts_with("impl ") && !is_trait_impl(line);
    !is_unstable && !is_bare_impl && !line.contains(" !std::")
}

/// Rewrites the paths and lifetimes of `line` so that only what a user can notice is left.
fn normalize(line: &str, public_modules: &BTreeSet<String>) -> String {
    let mut normal = String::new();
    for piece in line.split_inclusive(|c| !is_in_path(c)) {
        let path = piece.trim_end_matches(|c| !is_in_path(c));
        match path {
            _ if normal.ends_with('\'') && path != "static" => normal.push('_'),
            _ => normal.push_str(&public_path(path, public_modules)),
        }
        normal.push_str(&piece[path.len()..]);
    }
    normal.replace("impl<'_> ", "impl ").replace("<'_>(", "(")
}

/// `path` without its private modules. Those of other crates all count as private, since they change with versions.
fn public_path(path: &str, public_modules: &BTreeSet<String>) -> String {
    let Some((first, rest)) = path.split_once("::").filter(|(first, _)| first.starts_with(char::is_lowercase)) else {
        return path.to_owned();
    };
    let mut public = match first {
        "core" | "alloc" => "std".to_owned(),
        _ if first.starts_with(FRONT) => FRONT.to_owned(),
        _ => first.to_owned(),
    };
    let mut segments = rest.split("::").peekable();
    let mut is_in_type = false;
    while let Some(segment) = segments.next() {
        let longer = format!("{public}::{segment}");
        is_in_type |= segment.starts_with(char::is_uppercase);
        if is_in_type || segments.peek().is_none() || public_modules.contains(&longer) {
            public = longer;
        }
    }
    public
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

fn paths(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c| !is_in_path(c)).map(|path| path.trim_end_matches(':'))
}

fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::{list, missing};
    use crate::folder_with;

    const FRONT: &str = "pub use tickgraph_inner::{Kind, Tensor}; pub mod ops { pub fn sum(_: crate::Tensor) {} }";
    const INNER: &str = "
        #![allow(unused)]
        mod old {
            #[derive(Clone)]
            pub struct Tensor { pub len: u64, cell: u8 }
            impl Tensor {
                pub fn kind(&self, axis: u32) -> Kind { Kind::Flat }
                #[doc(hidden)]
                pub fn secret() {}
            }
            pub enum Kind { Flat, Deep }
            pub struct Internal;
        }
        pub use old::*;";

    #[test]
    fn what_users_can_notice_counts_as_a_change_and_nothing_else() {
        let package = |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
        let manifest = package("tickgraph") + "[dependencies]\ntickgraph-inner.path = 'inner'\n[workspace]";
        let root = folder_with(&[("Cargo.toml", &manifest), ("inner/Cargo.toml", &package("tickgraph-inner"))]);
        let api_with = |from: &str, to: &str| {
            for (folder, text) in [("src", FRONT), ("inner/src", INNER)] {
                std::fs::create_dir_all(root.path().join(folder)).unwrap();
                std::fs::write(root.path().join(folder).join("lib.rs"), text.replace(from, to)).unwrap();
            }
            list(root.path(), &root.path().join("target")).unwrap()
        };
        let released = Vec::from_iter(api_with("", "")).join("\n");

        let defined_in_front = ("pub use tickgraph_inner::{Kind, Tensor};", INNER.trim_start_matches(|c| c != 'm'));
        for (from, to) in
            [defined_in_front, ("old", "moved"), ("axis", "side"), ("secret", "other"), ("Internal", "Other")]
        {
            assert_eq!(missing(&released, &api_with(from, to)), [""; 0], "{from} became {to}");
        }
        for (from, to, gone) in [
            ("fn kind", "fn sort", "pub fn tickgraph::Tensor::kind(&self, u32) -> tickgraph::Kind"),
            ("axis: u32", "axis: u64", "tickgraph::Tensor::kind"),
            ("pub len", "len", "pub tickgraph::Tensor::len: u64"),
            (", Deep", "", "pub tickgraph::Kind::Deep"),
            ("#[derive(Clone)]", "", "impl std::Clone for tickgraph::Tensor"),
            ("cell: u8", "cell: *const u8", "impl std::Send for tickgraph::Tensor"),
            ("{Kind, Tensor}", "Tensor", "pub enum tickgraph::Kind"),
            ("pub mod ops", "pub mod operators", "pub fn tickgraph::ops::sum(tickgraph::Tensor)"),
        ] {
            let findings = missing(&released, &api_with(from, to));
            assert!(findings.iter().any(|finding| finding.contains(gone)), "{from} became {to}: {findings:#?}");
        }
    }
}
