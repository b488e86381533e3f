//! Finds scenario files, and the cases in them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Case;
use crate::scenario::{Document, Problem, Result, Setting, print_to_stderr, printable, quoted, refuse};

/// The cases under `paths`, by file name. Each file takes those of the `settings` that it has a parameter for.
pub fn discover(paths: &[PathBuf], settings: &[Setting]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let mut parameters = Vec::new();
    for path in scenario_files(paths)? {
        let listing = Document::read(&path).and_then(|document| {
            let template = document.template()?;
            template.warn_if_idle();
            let own = template.params.names();
            let settings: Vec<_> = settings.iter().filter(|setting| own.contains(&setting.name)).cloned().collect();
            parameters.extend(own);
            // A setting that is refused stays with its case, which would otherwise pass without it.
            let labels = template.params.with(&settings).map_or(vec![String::new()], |cases| cases.labels());
            Ok((labels, settings))
        });
        // An invalid file is one case, which fails with the same problem when it runs.
        let (labels, settings) = listing.unwrap_or((vec![String::new()], Vec::new()));
        let shown = without_dot(&path).display();
        for (index, label) in labels.iter().enumerate() {
            let name = format!("{shown}{label}");
            cases.push(Case { name, path: path.clone().into(), index, settings: settings.clone() });
        }
    }
    check_all_used(settings, &parameters)?;
    Ok(cases)
}

/// Fails if one of the `settings` is for none of the `parameters` of all the files.
pub fn check_all_used(settings: &[Setting], parameters: &[String]) -> Result<()> {
    match settings.iter().find(|setting| !parameters.contains(&setting.name)) {
        Some(unused) => Err(unused.unknown(parameters)),
        None => Ok(()),
    }
}

/// The files among `paths`, and the scenarios in the folders among them, each once. It fails if there is none.
///
/// It says which files it leaves out as other tools', since a scenario with every key misspelt looks the same.
pub fn scenario_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let identity = |path: &PathBuf| path.canonicalize().unwrap_or(path.clone());
    let named: HashSet<_> = paths.iter().map(identity).collect();
    let mut seen = HashSet::new();
    let mut scenarios = Vec::new();
    for path in files(paths)? {
        let file = identity(&path);
        let is_named = named.contains(&file);
        if !seen.insert(file) {
            continue;
        }
        if !is_named && Document::read(&path).is_ok_and(|document| document.is_of_another_tool()) {
            let shown = printable(&without_dot(&path).to_string_lossy());
            print_to_stderr(&format!("left out `{shown}`, which has none of a scenario's top-level keys"));
        } else {
            scenarios.push(path);
        }
    }
    if scenarios.is_empty() {
        refuse!("found no scenario in {}", quoted(paths.iter().map(|path| path.display())));
    }
    Ok(scenarios)
}

/// A path that was found under `.`, as it is shown.
pub fn without_dot(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

/// The files among `paths`, and the .toml files in the folders among them.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let walk = |path| WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_searched);
    let is_scenario = |entry: &DirEntry| entry.file_type().is_file() && (entry.depth() == 0 || is_toml(entry.path()));
    let mut files = Vec::new();
    for entry in paths.iter().flat_map(walk) {
        match entry {
            Ok(entry) if is_scenario(&entry) => files.push(entry.into_path()),
            Ok(_) => {}
            // A loop has been searched already.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_harmless_dangling_link) => {}
            Err(error) => return Err(Problem::invalid(error)),
        }
    }
    Ok(files)
}

/// A link that leads nowhere matters only if it would be a scenario.
fn is_harmless_dangling_link(path: &Path) -> bool {
    path.is_symlink() && !path.exists() && (!is_toml(path) || is_hidden(path))
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Cargo marks its `target` folders as caches.
fn is_searched(entry: &DirEntry) -> bool {
    let is_skipped = || is_hidden(entry.path()) || entry.path().join("CACHEDIR.TAG").exists();
    entry.file_name() != "Cargo.toml" && (entry.depth() == 0 || !is_skipped())
}
