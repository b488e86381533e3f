//! The top modules of a crate must not import each other in a circle, and nor must the children of some modules.
//!
//! A module counts together with all below it. A name that is re-exported counts as an import of each module that it
//! passes through. What the parent itself defines is free for all its children to use.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::modules::{Crate, Names};

/// The modules of `tickgraph` whose children are checked as if they were a crate's.
const LARGE_MODULES: [&str; 2] = ["scenario", "sweep"];

/// For each module, those that it imports, with a place where it does.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

pub fn check(root: &Path) -> Result<Vec<String>> {
    let circles = all_circles(root, &LARGE_MODULES)?.into_iter();
    Ok(circles.map(|(folder, circle)| format!("a circle of imports in {folder}:\n{circle}")).collect())
}

/// Each circle in the crates under `root`, with its folder.
fn all_circles(root: &Path, large_modules: &[&str]) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for file in crate::rust_files(root) {
        let is_in_src = file.parent().is_some_and(|folder| folder.ends_with("src"));
        let is_crate = file.ends_with("lib.rs") || file.ends_with("main.rs");
        let Some(folder) = file.parent().filter(|_| is_in_src && is_crate) else { continue };
        let modules = Crate::read(&file)?;
        let mut parents = vec![Names::new()];
        if file == root.join("src/lib.rs") {
            parents.extend(large_modules.iter().map(|name| vec![name.to_string()]));
        }
        for parent in parents {
            ensure!(modules.0.contains_key(&parent), "there is no module {}", parent.join("::"));
            let folder = parent.iter().fold(folder.strip_prefix(root)?.to_owned(), |path, name| path.join(name));
            let circles = circles(imports(&modules, &parent, root));
            found.extend(circles.into_iter().map(|circle| (folder.display().to_string(), circle)));
        }
    }
    Ok(found)
}

/// The imports between the children of `parent`.
fn imports(modules: &Crate, parent: &[String], root: &Path) -> Imports {
    let child_of = |name: &Names| name.strip_prefix(parent)?.first().cloned();
    let mut imports = Imports::new();
    for (name, module) in &modules.0 {
        let Some(from) = child_of(name) else { continue };
        let file = module.file.strip_prefix(root).unwrap_or(&module.file).display();
        for (path, line) in &module.paths {
            for to in modules.resolve(name, path).iter().filter_map(child_of).filter(|to| *to != from) {
                let place = || format!("{file}:{line} uses {}", path.join("::"));
                imports.entry(from.clone()).or_default().entry(to).or_insert_with(place);
            }
        }
    }
    imports
}

/// Describes circles, the shortest first, until the imports that are left have none.
fn circles(mut imports: Imports) -> Vec<String> {
    let mut described = Vec::new();
    while let Some(circle) = imports.keys().filter_map(|start| shortest_circle(&imports, start)).min_by_key(Vec::len) {
        let mut lines = Vec::new();
        for [from, to] in circle.array_windows() {
            let place = imports.get_mut(from).and_then(|targets| targets.remove(to)).unwrap_or_default();
            lines.push(format!("  {from} -> {to}: {place}"));
        }
        described.push(lines.join("\n"));
    }
    described
}

/// The modules on the shortest way from `start` back to it, with `start` at both ends.
fn shortest_circle(imports: &Imports, start: &String) -> Option<Vec<String>> {
    let mut ways = VecDeque::from([vec![start.clone()]]);
    let mut seen = Vec::new();
    while let Some(way) = ways.pop_front() {
        for next in imports.get(way.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&way[..], std::slice::from_ref(next)].concat();
            if next == start {
                return Some(longer);
            }
            if !seen.contains(&next) {
                seen.push(next);
                ways.push_back(longer);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::all_circles;
    use crate::folder_with;

    /// The circles of a crate in which `b` uses `a`, and `a` has the code `in_a`.
    fn circles_with(in_a: &str) -> Vec<String> {
        let root = folder_with(&[
            ("src/lib.rs", "mod a; mod b; mod c; pub use b::{inner::B as Renamed, B}; pub use c::*; struct Root;"),
            ("src/a.rs", &format!("pub struct A;\n{in_a}")),
            ("src/b/mod.rs", "pub mod inner; pub use inner::B;"),
            ("src/b/inner.rs", "use crate::a::A; pub struct B;"),
            ("src/c.rs", "pub struct C(crate::B);"),
        ]);
        all_circles(root.path(), &[]).unwrap().into_iter().map(|(_, circle)| circle).collect()
    }

    #[test]
    fn a_circle_is_printed_with_a_place_for_each_import() {
        let circle = "  a -> b: src/a.rs:2 uses crate::B\n  b -> a: src/b/inner.rs:1 uses crate::a::A";
        assert_eq!(circles_with("use crate::B;"), [circle]);
    }

    #[test]
    fn every_way_to_name_another_module_counts() {
        for code in [
            "use crate::{Root, b::{self}};",
            "use super::Renamed;",
            "use crate::b::*;",
            "use crate::C;",
            "use crate::*; fn f(_: B) {}",
            "fn f() { use crate::B; }",
            "fn f() -> Vec<crate::B> {}",
            "fn f() { println!(\"{}\", crate::b::inner::B); }",
            "macro_rules! m { () => { $crate::B } }",
            "mod nested { use super::super::B; }",
        ] {
            assert_eq!(circles_with(code).len(), 1, "{code}");
        }
    }

    #[test]
    fn comments_tests_and_the_parent_do_not_count() {
        for code in [
            "/// [`B`](crate::B)\nfn f() { let _ = \"crate::B\"; }",
            "#[cfg(test)] mod tests { use crate::B; }",
            "#[cfg(test)] use crate::B;",
            "use crate::Root; use other::b::B;",
        ] {
            assert_eq!(circles_with(code), [""; 0], "{code}");
        }
    }

    #[test]
    fn the_children_of_a_large_module_are_checked() {
        let lib = "mod large { mod a { use super::b; } mod b { use crate::large::a; } }";
        let root = folder_with(&[("src/lib.rs", lib)]);
        assert_eq!(all_circles(root.path(), &[]).unwrap(), []);
        assert_eq!(all_circles(root.path(), &["large"]).unwrap()[0].0, "src/large");
    }
}
