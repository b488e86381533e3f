//! Resolves `#include`, and keeps a record by which a cached compilation can be checked without the compiler.

use std::fmt::Write;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use shaderc::ResolvedInclude;
use xxhash_rust::xxh3::Xxh3;

use crate::limits::{MAX_INCLUDE_DEPTH, MAX_INCLUDES, MAX_SOURCE_BYTES};
use crate::shader::{Code, Description};
use crate::source;

/// What every shader can include.
const BUILT_IN: [(&str, &str); 2] = [
    ("tickgraph/grid.glsl", include_str!("../include/tickgraph/grid.glsl")),
    ("tickgraph/random.glsl", include_str!("../include/tickgraph/random.glsl")),
];

/// Follows the `#include` lines of one compilation, in the order in which the preprocessor meets them.
pub(crate) struct Includes<'a> {
    description: &'a Description,
    /// The path of each source that is open, outermost first. Text in memory has none.
    open: Vec<Option<PathBuf>>,
    files: Vec<PathBuf>,
    /// A line for each include: its depth, its quoting, a digest of what it found, and the name asked for.
    pub record: String,
    count: usize,
    bytes: u64,
    failure: Option<String>,
}

impl<'a> Includes<'a> {
    pub fn new(description: &'a Description) -> Self {
        let root = if let Code::File(path) = &description.code { Some(path.clone()) } else { None };
        let files = root.iter().cloned().collect();
        Self { description, open: vec![root], files, record: String::new(), count: 0, bytes: 0, failure: None }
    }

    /// Repeats the includes of an earlier `record`, and succeeds if each finds the same text in the same place.
    pub fn replay(description: &'a Description, record: &str) -> Option<Self> {
        let mut includes = Self::new(description);
        for line in record.split_terminator('\n') {
            let [depth, quoted, _digest, name] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
            includes.resolve(name, quoted.parse().ok()?, depth.parse().ok()?).ok()?;
        }
        (includes.record == record).then_some(includes)
    }

    /// The shader's own file, then each file included, once.
    pub fn into_files(self) -> Vec<PathBuf> {
        self.files.into_iter().unique().collect()
    }

    /// Finds `name` for an `#include` at `depth`, which is 1 in the shader itself.
    pub fn resolve(&mut self, name: &str, quoted: bool, depth: usize) -> Result<ResolvedInclude, String> {
        // glslang retries a failed "name" as <name>, and shows only the second answer. It should get the first again.
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let result = self.load(name, quoted, depth).map_err(|message| source::printable(&message));
        self.failure = result.as_ref().err().cloned();
        result
    }

    fn load(&mut self, name: &str, quoted: bool, depth: usize) -> Result<ResolvedInclude, String> {
        if depth > MAX_INCLUDE_DEPTH {
            let hint = "is an #ifndef guard missing?";
            return Err(format!("includes nest {depth} deep, above the limit of {MAX_INCLUDE_DEPTH} ({hint})"));
        }
        self.count += 1;
        if self.count > MAX_INCLUDES {
            return Err(format!("the shader has more includes than the limit of {MAX_INCLUDES}"));
        }
        if name.is_empty() {
            return Err("the name is empty".to_owned());
        }
        self.open.truncate(depth);

        let built_in = || BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| *text);
        let (path, bytes) = match self.description.includes.get(name).map(|text| &**text).or_else(built_in) {
            Some(text) => (None, text.as_bytes().to_vec()),
            None => {
                let path = self.find_file(name, quoted)?;
                let bytes = source::read(&path).map_err(|error| error.to_string())?;
                (Some(path), bytes)
            }
        };
        self.bytes += bytes.len() as u64;
        if self.bytes > MAX_SOURCE_BYTES {
            return Err(format!("includes add up to {} bytes, above the limit of {MAX_SOURCE_BYTES}", self.bytes));
        }
        let shown = path.as_ref().map_or(name.to_owned(), |path| path.display().to_string());
        let resolved_name = source::printable(&shown);
        let content = source::glsl_text(&resolved_name, &bytes).map_err(|error| error.to_string())?;

        let mut digest = Xxh3::new();
        (&path, &bytes).hash(&mut digest);
        _ = writeln!(self.record, "{depth} {quoted} {:032x} {name}", digest.digest128());
        self.files.extend(path.clone());
        self.open.push(path);
        Ok(ResolvedInclude { resolved_name, content })
    }

    fn find_file(&self, name: &str, quoted: bool) -> Result<PathBuf, String> {
        let beside = self.open.last().and_then(|path| path.as_deref()?.parent()).filter(|_| quoted);
        let dirs = beside.into_iter().chain(self.description.include_dirs.iter().map(PathBuf::as_path));
        let candidates: Vec<PathBuf> =
            if Path::new(name).is_absolute() { vec![name.into()] } else { dirs.map(|dir| dir.join(name)).collect() };

        let built_in = BUILT_IN.iter().map(|(name, _)| name).format(", ");
        let reason = match candidates.iter().find(|path| path.is_file()) {
            Some(path) => return Ok(path.clone()),
            None if name.starts_with("tickgraph/") => format!("the built-in includes are {built_in}"),
            None if candidates.is_empty() => "the shader has no include of that name and no include directory".into(),
            None => format!("tried {}", candidates.iter().map(|path| path.display()).join(", ")),
        };
        Err(format!("cannot find `{name}`: {reason}"))
    }
}
