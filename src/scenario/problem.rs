//! What stops a scenario, and how it is shown beside the line that caused it.
//!
//! A problem starts with a message. On its way up the stack it gains a place, a subject and notes. The first place that
//! it is given wins, so the innermost one is shown.

use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// Bytes of a scenario file.
pub type Span = Range<usize>;

pub type Result<T = (), E = Problem> = std::result::Result<T, E>;

/// Starts each note that names the turn of a group.
const IN_TURN: &str = "in turn ";

/// Whose fault a problem is, which decides the exit status and a test's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    /// The scenario, or a file that it names, is wrong.
    Invalid,
    /// An expectation does not hold.
    Unmet,
    /// The device lacks a feature.
    Unsupported,
    /// Something broke while running.
    Fault,
}

/// A line of a file other than the scenario, such as a shader.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Excerpt {
    pub path: String,
    pub line: usize,
    pub text: String,
    pub label: String,
}

/// Anything that stops a scenario or a command.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Problem {
    pub cause: Cause,
    /// Whether it comes from the state of the machine, such as a full disk, so that another try may succeed.
    pub is_transient: bool,
    /// Whether the sanitizer has found it. Only the process that ran the scenario knows.
    #[serde(skip)]
    pub is_finding: bool,
    pub message: String,
    /// Where in the scenario file it lies, if that is known.
    pub span: Option<Span>,
    pub notes: Vec<String>,
    pub excerpts: Vec<Excerpt>,
}

impl Problem {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        let message = message.to_string();
        Self {
            cause,
            is_transient: false,
            is_finding: false,
            message,
            span: None,
            notes: Vec::new(),
            excerpts: Vec::new(),
        }
    }

    /// A mistake in the scenario, or in a file that it names.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(Cause::Invalid, message)
    }

    /// A failure that is not the scenario's doing.
    pub fn fault(message: impl Display) -> Self {
        Self::new(Cause::Fault, message)
    }

    /// A fault that may be gone at the next try, such as a full disk or a lack of memory.
    pub fn transient(message: impl Display) -> Self {
        Self { is_transient: true, ..Self::fault(message) }
    }

    /// A mistake that the TOML parser has found.
    pub fn syntax(error: toml::de::Error) -> Self {
        Self { span: error.span(), ..Self::invalid(error.message()) }
    }

    /// There is no `what` called `name`. Suggests the nearest of the `known` names.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<String> = known.into_iter().map(|other| other.as_ref().to_owned()).collect();
        let lowercase = name.to_lowercase();
        let distances = known.iter().map(|other| (distance(&lowercase, &other.to_lowercase()), other));
        let suggestion = match distances.min_by_key(|&(distance, _)| distance) {
            Some((distance, other)) if distance <= name.len().div_ceil(2) => format!("; did you mean `{other}`?"),
            _ => String::new(),
        };
        let problem = Self::invalid(format!("unknown {what} `{name}`{suggestion}"));
        let choices = format!("the choices are {}", quoted(&known));
        problem.note(if known.is_empty() { "there are none to choose from" } else { &choices })
    }

    /// Points at `span`, unless a closer place is known already.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// Adds a line under the message.
    pub fn note(mut self, note: impl Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    /// Adds the line only if it `applies`.
    pub fn note_if(self, applies: bool, note: impl Display) -> Self {
        if applies { self.note(note) } else { self }
    }

    /// Notes the turn of a group of steps in which it arose, such as `2 of 5`.
    pub fn in_turn(self, turn: impl Display) -> Self {
        self.note(format_args!("{IN_TURN}{turn}"))
    }

    /// The message and the turns, for where there is room for only one line.
    pub fn one_line(&self) -> String {
        let turns: Vec<_> = self.notes.iter().map(String::as_str).filter(|note| note.starts_with(IN_TURN)).collect();
        if turns.is_empty() { self.message.clone() } else { format!("{} ({})", self.message, turns.join("; ")) }
    }

    /// Puts what the message is about in front of it.
    pub fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// The message, the lines concerned of the scenario `text` at `path`, and the notes.
    pub fn render(&self, path: &str, text: &str) -> String {
        let level = if self.cause == Cause::Unmet { Level::ERROR.with_name("failed") } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some((number, line, span)) = self.span.as_ref().and_then(|span| first_line(text, span)) {
            let mark = AnnotationKind::Primary.span(span);
            group = group.element(Snippet::source(line).path(path).line_start(number).annotation(mark));
        }
        for Excerpt { path, line, text, label } in &self.excerpts {
            let code = text.len() - text.trim_start().len()..text.len();
            let mark = AnnotationKind::Primary.span(code).label(label);
            group = group.element(Snippet::source(text).path(path).line_start(*line).annotation(mark));
        }
        let notes = self.notes.iter().map(|note| Level::NOTE.no_name().message(note));
        Renderer::plain().render(&[group.elements(notes)])
    }
}

/// The number and text of the line where `span` starts, and the part of it there, so that a long list is not printed.
fn first_line<'a>(text: &'a str, span: &Span) -> Option<(usize, &'a str, Span)> {
    const MOST_AFTER: usize = 1000;
    let (before, rest) = text.split_at_checked(span.start)?;
    let rest = rest[..rest.floor_char_boundary(MOST_AFTER)].split(['\r', '\n']).next()?;
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    let line = &text[start..span.start + rest.len()];
    let column = span.start - start;
    Some((1 + before.matches('\n').count(), line, column..column + rest.floor_char_boundary(span.len())))
}

/// How many edits lie between two names. Counting them costs the product of their lengths, so long ones are far apart.
pub fn distance(a: &str, b: &str) -> usize {
    if a.len().max(b.len()) > 100 { usize::MAX } else { strsim::osa_distance(a, b) }
}

/// A list of names in backticks, cut short when it is long.
pub fn quoted<S: Display>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 30;
    let mut names = names.into_iter();
    let list = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// [`Problem::at`] and [`Problem::about`], for the problem in a result.
pub trait At {
    fn at(self, span: Span) -> Self;
    fn about(self, subject: impl Display) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, span: Span) -> Self {
        self.map_err(|problem| problem.at(span))
    }

    fn about(self, subject: impl Display) -> Self {
        self.map_err(|problem| problem.about(subject))
    }
}

/// Returns from the function with an invalid scenario, optionally at a span.
macro_rules! refuse {
    (at $span:expr, $($message:tt)+) => {
        return Err($crate::scenario::Problem::invalid(format!($($message)+)).at($span))
    };
    ($($message:tt)+) => {
        return Err($crate::scenario::Problem::invalid(format!($($message)+)))
    };
}
pub(crate) use refuse;
