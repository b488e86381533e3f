//! No test is left out without a reason in `tests/skips.txt`.
//!
//! A test that cannot run calls `skip` of `tests/support/skip.rs`, which looks it up in that list as it runs. This
//! finds what `skip` cannot: tests that return without calling it, tests that cargo ignored, and stale entries.
//! `python/tests/conftest.py` prints pytest's skips as cargo prints ignored tests.

use std::path::Path;

use anyhow::{Context, Result};
use syn::visit::{self, Visit};

use crate::modules::parse;

const LIST: &str = "tests/skips.txt";

/// What a test may return early with: a skip, or its other half in a process that it started.
const EARLY_ENDS: [&str; 2] = ["skip", "run_as_child"];

/// `log` is the standard output of `cargo test`.
pub fn check(root: &Path, log: &str) -> Result<Vec<String>> {
    let list = std::fs::read_to_string(root.join(LIST)).context(LIST)?;
    let entries: Vec<_> = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let mut findings = Vec::new();

    let mut test_names = Vec::new();
    for file in crate::rust_files(root) {
        let mut tests = Tests::default();
        tests.visit_file(&parse(&file)?);
        test_names.append(&mut tests.names);
        let file = file.strip_prefix(root)?.display();
        for line in tests.silent_returns {
            findings.push(format!("{file}:{line}: a test returns early in silence; write `return skip(reason)`"));
        }
    }
    for entry in &entries {
        let path = entry.split(": ").next().unwrap_or_default();
        let is_rust_test = || test_names.iter().any(|name| path.rsplit("::").next() == Some(name));
        if !python_test_exists(root, path).unwrap_or_else(is_rust_test) {
            findings.push(format!("{LIST} names a test that does not exist: {path}"));
        }
    }
    for entry in log.lines().filter_map(ignored_test).filter(|entry| !entries.contains(&entry.as_str())) {
        findings.push(format!("a test was ignored, and {LIST} lacks the line `{entry}`"));
    }
    Ok(findings)
}

/// `None` unless `path` is pytest's name for a test, `tests/FILE.py::NAME`, or for a whole file.
fn python_test_exists(root: &Path, path: &str) -> Option<bool> {
    let mut parts = path.split("::");
    let file = parts.next().filter(|file| file.ends_with(".py"))?;
    let Ok(source) = std::fs::read_to_string(root.join("python").join(file)) else { return Some(false) };
    Some(parts.last().is_none_or(|name| source.contains(&format!("def {name}("))))
}

/// Turns `test NAME ... ignored, REASON` into `NAME: REASON`.
fn ignored_test(line: &str) -> Option<String> {
    let (name, reason) = line.strip_prefix("test ")?.split_once(" ... ignored")?;
    Some(format!("{}: {}", name.trim(), reason.trim_start_matches(',').trim()))
}

/// The `#[test]` functions of one file.
#[derive(Default)]
struct Tests {
    names: Vec<String>,
    /// The line of each `return` that is not one of [`EARLY_ENDS`].
    silent_returns: Vec<usize>,
    /// Whether a `return` here would end a test.
    is_in_test: bool,
}

impl Visit<'_> for Tests {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        let is_test = function.attrs.iter().any(|attribute| attribute.path().is_ident("test"));
        if is_test {
            self.names.push(function.sig.ident.to_string());
        }
        let outer = std::mem::replace(&mut self.is_in_test, is_test);
        visit::visit_item_fn(self, function);
        self.is_in_test = outer;
    }

    fn visit_expr_closure(&mut self, _: &syn::ExprClosure) {}

    fn visit_expr_async(&mut self, _: &syn::ExprAsync) {}

    fn visit_item_impl(&mut self, _: &syn::ItemImpl) {}

    fn visit_expr_return(&mut self, early: &syn::ExprReturn) {
        if self.is_in_test && !early.expr.as_deref().is_some_and(is_early_end) {
            self.silent_returns.push(early.return_token.span.start().line);
        }
    }
}

fn is_early_end(expression: &syn::Expr) -> bool {
    let syn::Expr::Call(call) = expression else { return false };
    matches!(&*call.func, syn::Expr::Path(called) if EARLY_ENDS.iter().any(|name| called.path.is_ident(name)))
}

#[cfg(test)]
mod tests {
    use crate::folder_with;

    fn findings(body: &str, list: &str, log: &str) -> Vec<String> {
        let test = format!("#[test]\nfn slow() {{ {body} }}");
        let python = ("python/tests/test_a.py", "def test_plot(gpu):\n    pass\n");
        super::check(folder_with(&[("tests/a.rs", &test), ("tests/skips.txt", list), python]).path(), log).unwrap()
    }

    #[test]
    fn a_test_returns_early_only_through_skip() {
        for body in ["if lacks { return; }", "let Some(x) = y else { return };", "return eprintln!(\"skipped\");"] {
            assert!(findings(body, "", "")[0].starts_with("tests/a.rs:2: a test returns early"), "{body}");
        }
        for body in ["if lacks { return skip(\"why\"); }", "let f = || return;", "fn helper() { return; }"] {
            assert_eq!(findings(body, "", ""), [""; 0], "{body}");
        }
    }

    #[test]
    fn an_ignored_test_is_listed_with_its_reason() {
        let list = "# A comment.\n\na::slow: it takes minutes\n";
        assert_eq!(findings("", list, "test a::slow ... ignored, it takes minutes\ntest b ... ok"), [""; 0]);
        for log in ["test a::slow ... ignored", "test a::slow ... ignored, why not", "test hello.toml   ... ignored"] {
            assert!(findings("", list, log)[0].starts_with("a test was ignored"), "{log}");
        }
    }

    #[test]
    fn a_python_skip_is_listed_by_its_file_and_name() {
        for name in ["tests/test_a.py::test_plot", "tests/test_a.py"] {
            let log = format!("test {name} ... ignored, no plots");
            assert_eq!(findings("", &format!("{name}: no plots"), &log), [""; 0]);
            assert!(findings("", "", &log)[0].starts_with("a test was ignored"));
        }
        for name in ["tests/test_a.py::test_plo", "tests/test_a.py::slow", "tests/test_b.py::test_plot"] {
            assert!(findings("", &format!("{name}: no plots"), "")[0].ends_with(&format!("does not exist: {name}")));
        }
    }

    #[test]
    fn an_entry_goes_with_its_test() {
        assert!(findings("", "a::gone: it takes minutes", "")[0].contains("does not exist: a::gone"));
    }
}
