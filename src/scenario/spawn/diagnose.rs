//! Puts an engine's error at the line of the scenario, or of the shader, that caused it.

use std::path::Path;

use tickgraph_shader::{Diagnostic, ShaderError};

use crate::Key;
use crate::scenario::files::read_file;
use crate::scenario::format::{Algorithm, Placed, Values};
use crate::scenario::limits;
use crate::scenario::load::Document;
use crate::scenario::problem::{Excerpt, Problem, Span};

/// What the compiler calls source that has no file.
const INLINE: &str = "<inline>";
/// Later errors mostly follow from the first few.
const SHOWN: usize = 5;

/// The error of algorithm `name`, at the key that it is about.
pub fn shader_problem(document: &Document, name: &str, algorithm: &Algorithm, error: &ShaderError) -> Problem {
    let source = source_span(algorithm);
    let problem = Problem::invalid(error).about(format!("algorithm `{name}`"));
    let key_span = |values: &Values, key: &str| values.get_key_value(key).map(|(key, _)| key.span());
    let value_of = |key: &str| algorithm.push.get(key).or(algorithm.constants.get(key));
    let span = match error {
        ShaderError::Compile { diagnostics } => return compile_problem(document, name, algorithm, diagnostics),
        ShaderError::UnknownConstant { key: Key::Name(key), .. } => key_span(&algorithm.constants, key),
        ShaderError::UnknownMember { key: Key::Name(key), .. } => key_span(&algorithm.push, key),
        ShaderError::Value { path, .. } => path.split(['.', '[']).find_map(value_of).map(Placed::span),
        ShaderError::Define { name, .. } => algorithm.defines.get(name.as_str()).map(Placed::span),
        ShaderError::MissingMembers { .. } => None,
        _ => source,
    };
    Problem { span, ..problem }
}

/// The source that is written in the scenario, and its key.
fn inline_source(algorithm: &Algorithm) -> Option<(&'static str, &Placed<String>)> {
    let keys = [("glsl", &algorithm.glsl), ("wgsl", &algorithm.wgsl), ("hlsl", &algorithm.hlsl)];
    keys.into_iter().find_map(|(key, source)| Some((key, source.as_ref()?)))
}

/// Where the scenario has the shader's source or its path.
fn source_span(algorithm: &Algorithm) -> Option<Span> {
    inline_source(algorithm).map(|(_, source)| source).or(algorithm.shader.as_ref()).map(Placed::span)
}

/// The compiler's messages, each with its line of source.
fn compile_problem(document: &Document, name: &str, algorithm: &Algorithm, diagnostics: &[Diagnostic]) -> Problem {
    let mut problem = Problem::invalid(format!("algorithm `{name}` does not compile"));
    for diagnostic in diagnostics.iter().take(SHOWN) {
        match excerpt(document, algorithm, diagnostic) {
            Some(excerpt) => problem.excerpts.push(excerpt),
            None => problem.notes.push(diagnostic.to_string()),
        }
    }
    // Unless the first excerpt is a line of the scenario, show which line of the scenario names the shader.
    if problem.excerpts.first().is_none_or(|first| first.path != document.path.to_string_lossy()) {
        problem.span = source_span(algorithm);
    }
    problem
}

/// The line that the compiler means: in the scenario, in inline source that cannot be found there, or in a file.
fn excerpt(document: &Document, algorithm: &Algorithm, diagnostic: &Diagnostic) -> Option<Excerpt> {
    let number = diagnostic.line? as usize;
    let line_in = |text: &str| text.lines().nth(number.checked_sub(1)?).map(str::to_owned);
    let (path, line, text) = match inline_source(algorithm) {
        Some((key, source)) if diagnostic.file == INLINE => {
            let text = line_in(source)?;
            match written_at(document, source.span(), number, &text) {
                Some((line, text)) => (document.path.to_string_lossy().into_owned(), line, text.to_owned()),
                None => (key.to_owned(), number, text),
            }
        }
        _ => {
            let file = read_file(Path::new(&diagnostic.file), limits::SCENARIO_BYTES).ok()?;
            (diagnostic.file.clone(), number, line_in(&encoding_rs::UTF_8.decode(&file).0)?)
        }
    };
    Some(Excerpt { path, line, text, label: diagnostic.message.clone() })
}

/// The scenario's line that holds line `number` of the string at `span`, unless escapes or a parameter moved it.
fn written_at<'a>(document: &'a Document, span: Span, number: usize, code: &str) -> Option<(usize, &'a str)> {
    // TOML drops a line break that follows the opening quotes.
    let skipped = usize::from(document.text.get(span.start + 3..)?.starts_with(['\r', '\n']));
    let line = document.line_of(span.start) + skipped + number - 1;
    document.text.lines().nth(line - 1).filter(|text| text.contains(code.trim())).map(|text| (line, text))
}
