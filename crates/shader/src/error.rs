//! What can go wrong with a shader, or with a value meant for one.

use std::path::PathBuf;
use std::{fmt, io};

use itertools::Itertools;

use crate::{Key, Scalar};

/// Why a shader cannot be compiled, specialized or given its values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShaderError {
    /// The shader's file cannot be read.
    #[error("cannot read shader {}: {reason}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The kind of failure.
        kind: io::ErrorKind,
        /// The system's own words.
        reason: String,
    },
    /// The source has errors.
    #[error("{}", diagnostics.iter().join("\n"))]
    Compile {
        /// Each error with its place. There is at least one.
        diagnostics: Vec<Diagnostic>,
    },
    /// A define cannot be written as one `#define` line.
    #[error("cannot define {name:?}: {reason}")]
    Define {
        /// The macro's name.
        name: String,
        /// What is wrong with its name or value.
        reason: &'static str,
    },
    /// The compiler itself failed.
    #[error("the shader compiler failed: {reason}")]
    Compiler {
        /// What it reported.
        reason: String,
    },
    /// The bytes are not SPIR-V that Vulkan accepts.
    #[error("invalid SPIR-V: {reason}")]
    InvalidSpirv {
        /// The first fault found.
        reason: String,
    },
    /// The module is for other stages only.
    #[error("not a compute shader: its entry points are {}", list(entry_points))]
    NotCompute {
        /// The entry points that it has, each with its stage.
        entry_points: Vec<String>,
    },
    /// No compute entry point has the name asked for.
    #[error("no compute entry point is named `{name}`; the shader has {}", list(available))]
    EntryPoint {
        /// The name asked for.
        name: String,
        /// The compute entry points.
        available: Vec<String>,
    },
    /// A value was given for a specialization constant that the shader lacks.
    #[error("the shader has no specialization constant {key}{}; it has {}", hint(nearest), list(available))]
    UnknownConstant {
        /// The name or `constant_id` given.
        key: Key,
        /// The shader's constants.
        available: Vec<String>,
        /// A name that is spelled much like the one given.
        nearest: Option<String>,
    },
    /// A value was given for a member that the struct lacks.
    #[error("`{parent}` has no member {key}{}; it has {}", hint(nearest), list(available))]
    UnknownMember {
        /// The block or struct.
        parent: String,
        /// The name or position given.
        key: Key,
        /// Its members.
        available: Vec<String>,
        /// A name that is spelled much like the one given.
        nearest: Option<String>,
    },
    /// Members of a struct were given no value.
    #[error("`{parent}` needs a value for {}; it was given {}", list(missing), list(given))]
    MissingMembers {
        /// The block or struct.
        parent: String,
        /// The members without a value.
        missing: Vec<String>,
        /// The members with one.
        given: Vec<String>,
    },
    /// A value does not suit the member or constant that it is for.
    #[error("`{path}`: {error}")]
    Value {
        /// The member or constant.
        path: String,
        /// How the value differs from what is needed.
        error: ValueError,
    },
    /// An array length or local size is out of range after specialization.
    #[error("{what} is {value} after specialization; it must be from 1 to {limit}")]
    BadSize {
        /// Which size.
        what: String,
        /// Its value.
        value: i128,
        /// The largest that is allowed.
        limit: u64,
    },
    /// An array length or local size has no value, as after a division by zero.
    #[error("{what} cannot be worked out: it divides by zero, or is not integer arithmetic on constants")]
    UndefinedSize {
        /// Which size.
        what: String,
    },
    /// Specialization made an array run into what follows it. Offsets and strides are fixed when GLSL is compiled.
    #[error(
        "{what} takes {size} bytes after specialization, but the layout has room for {room}; \
         put the array last in its block, or size it with a define"
    )]
    Overlap {
        /// The member or element that grew.
        what: String,
        /// The bytes that it needs.
        size: u64,
        /// The bytes that it has.
        room: u64,
    },
    /// The shader is valid, but uses something that tickgraph cannot describe.
    #[error("the shader uses {what}, which tickgraph does not support")]
    Unsupported {
        /// What it uses.
        what: String,
    },
    /// One of the limits on input was passed.
    #[error("{what} is at least {value}, above the limit of {limit}")]
    Limit {
        /// What was measured.
        what: String,
        /// How far the count got.
        value: u64,
        /// The most that is allowed.
        limit: u64,
    },
}

impl ShaderError {
    /// One fault in a line of the source.
    pub(crate) fn at_line(file: &str, line: u32, message: &str) -> Self {
        Self::in_file(file, Some(line), message)
    }

    /// One fault in the source, which may have no line.
    pub(crate) fn in_file(file: &str, line: Option<u32>, message: &str) -> Self {
        let diagnostic = Diagnostic { file: file.to_owned(), line, message: message.to_owned() };
        Self::Compile { diagnostics: vec![diagnostic] }
    }
}

/// One message of a compiler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The shader's label or path, or the include that the line is in. Inline source with no label is `<inline>`.
    pub file: String,
    /// The line, counted from 1, if the message is about one.
    pub line: Option<u32>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// Why a [`Value`](crate::Value) cannot be stored as some type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ValueError {
    /// It is another kind of thing, such as a list for a number or a fraction for an integer.
    #[error("expected {expected}, found {found}")]
    Kind {
        /// What is needed.
        expected: String,
        /// What was given.
        found: String,
    },
    /// The number is too large or too small.
    #[error("{value} is out of range for {scalar}, whose limit is {limit}")]
    Range {
        /// The number.
        value: String,
        /// The type that it was meant for.
        scalar: Scalar,
        /// The bound that it passed.
        limit: String,
    },
    /// The list has the wrong length.
    #[error("{ty} takes {expected} values, found {found}")]
    Length {
        /// The type that it was meant for.
        ty: String,
        /// The length needed.
        expected: u64,
        /// The length given.
        found: u64,
    },
}

/// The candidate that `key` is most likely a misspelling of.
pub(crate) fn nearest<'a>(key: &Key, candidates: impl Iterator<Item = &'a str>) -> Option<String> {
    // Comparing costs the product of the lengths, in time and in memory.
    let is_short = |name: &&str| name.len() <= 100;
    let Key::Name(name) = key else { return None };
    let name = Some(&**name).filter(is_short)?.to_lowercase();
    let similarity = |candidate: &str| strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase());
    let best = candidates.filter(is_short).max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    (similarity(best) >= 0.5).then(|| best.to_owned())
}

fn hint(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default()
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
