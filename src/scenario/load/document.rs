//! A scenario file as text, and as a parsed tree that still has its parameters in it.
//!
//! Every span in a problem or a [`Scenario`] counts bytes of [`Document::text`].

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::knobs::set_knob;
use super::params::{Params, Setting};
use super::scope::Scope;
use super::size_checks;
use super::substitute::substitute_params;
use crate::scenario::console::{printable, warn};
use crate::scenario::files::read_file;
use crate::scenario::format::{Scenario, read_toml, tag_actions};
use crate::scenario::limits;
use crate::scenario::problem::{Problem, Result, refuse};

/// The top-level keys of a scenario. A test compares them with the schema.
const KEYS: [&str; 12] = [
    "version",
    "params",
    "matrix",
    "timeout",
    "requires",
    "extensions",
    "printf",
    "expected_failure",
    "tensors",
    "algorithms",
    "sequences",
    "steps",
];

/// A scenario file's text.
pub struct Document {
    pub path: PathBuf,
    pub text: String,
    /// Where each line break is.
    breaks: OnceLock<Vec<usize>>,
}

impl Document {
    /// Reads UTF-8, or UTF-16 if the file starts with a byte order mark.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_file(path, limits::SCENARIO_BYTES)?;
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
            refuse!("line {line} of `{}` is not {} text; save the file as UTF-8", path.display(), encoding.name());
        }
        Ok(Self::new(path.to_owned(), text.into_owned()))
    }

    /// From the text of a file that has been read already.
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, breaks: OnceLock::new() }
    }

    /// Whether it is valid TOML with none of a scenario's top-level keys.
    pub fn is_of_another_tool(&self) -> bool {
        size_checks::text(&self.text).is_ok()
            && DeTable::parse(&self.text).is_ok_and(|root| !KEYS.iter().any(|&key| root.get_ref().contains_key(key)))
    }

    /// The line, counted from 1, that holds the byte at `offset`.
    pub fn line_of(&self, offset: usize) -> usize {
        let breaks = self.breaks.get_or_init(|| self.text.match_indices('\n').map(|(offset, _)| offset).collect());
        1 + breaks.partition_point(|&at| at < offset)
    }

    /// The folder that the scenario's paths start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Parses the text.
    pub fn template(&self) -> Result<Template<'_>> {
        let mut root = self.parse()?;
        Ok(Template { document: self, params: Params::take(root.get_mut())?, root })
    }

    /// The problem, with the line of this file that it points at.
    pub fn render(&self, problem: &Problem) -> String {
        // A slip in arithmetic leaves text, which is refused only where its type or its name is wrong.
        let has_text_like_arithmetic = problem.message.contains("\"$(");
        let hint = "`$(…)` stays text unless it has only numbers, parameters, + - * / %, min, max, ceil and floor";
        problem.clone().note_if(has_text_like_arithmetic, hint).render(&self.path.to_string_lossy(), &self.text)
    }

    fn parse(&self) -> Result<Spanned<DeTable<'_>>> {
        size_checks::text(&self.text)?;
        let root = DeTable::parse(&self.text).map_err(|error| self.explain_syntax(error))?;
        // Before anything else, since a later version may have keys that this one lacks.
        if let Some(version) = root.get_ref().get("version")
            && version.get_ref().as_integer().is_none_or(|version| version.as_str() != "1")
        {
            let written = &self.text[version.span()];
            refuse!(at version.span(), "the scenario has version {written}, and this tickgraph reads version 1");
        }
        for value in root.get_ref().values() {
            size_checks::nesting(value, 1)?;
        }
        Ok(root)
    }

    /// Adds a hint for the slips that word processors and Windows paths cause.
    fn explain_syntax(&self, error: toml::de::Error) -> Problem {
        let problem = Problem::syntax(error);
        let line = problem.span.as_ref().and_then(|span| self.text.lines().nth(self.line_of(span.start) - 1));
        let hint = match line.unwrap_or_default() {
            line if line.contains(['“', '”', '‘', '’']) => "this line has curly quotes; type \" instead",
            line if line.contains('\u{a0}') => "this line has a no-break space; type a plain one",
            line if line.contains('\\') => "write paths with / or in 'single quotes'",
            _ => return problem,
        };
        problem.note(hint)
    }
}

/// A document that has been parsed, and makes any number of scenarios.
pub struct Template<'a> {
    pub document: &'a Document,
    /// All but `params` and `matrix`.
    root: Spanned<DeTable<'a>>,
    pub params: Params<'a>,
}

impl Template<'_> {
    /// The scenario with the parameters of one of its cases filled in.
    pub fn scenario(&self, settings: &[Setting], case: usize) -> Result<Scenario> {
        let texts = bumpalo::Bump::new();
        let mut root = Spanned::new(self.root.span(), DeValue::Table(self.root.get_ref().clone()));
        let cases = self.params.with(settings)?;
        let knobs = cases.knobs.clone();
        substitute_params(&mut root, Scope::new(cases.values(case)?, &texts)?)?;
        tag_actions(&mut root)?;
        let mut scenario = read_toml(root)?;
        for (convolution, knob) in knobs {
            set_knob(&mut scenario, convolution, knob)?;
        }
        size_checks::operations(&scenario)?;
        Ok(scenario)
    }

    /// A scenario whose author forgot the steps would pass in silence.
    pub fn warn_if_idle(&self) {
        let has = |key: &str| match self.root.get_ref().get(key).map(Spanned::get_ref) {
            Some(DeValue::Table(entries)) => !entries.is_empty(),
            Some(DeValue::Array(items)) => !items.is_empty(),
            other => other.is_some(),
        };
        if has("sequences") && !has("steps") {
            let path = printable(&self.document.path.to_string_lossy());
            warn(format_args!("`{path}` has sequences but no `steps`, so none of them runs"));
        }
    }
}
