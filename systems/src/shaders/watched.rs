//! The files that shaders were read from, and whether they have been saved since.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tickgraph_shader::Shader;

use super::{Job, Variant};
use crate::Result;

/// `None` while the file cannot be seen, as in the middle of a save.
type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
pub(super) struct Entry {
    /// How often the shader has been read anew. Each reading is compiled apart.
    generation: u64,
    files: FxHashMap<PathBuf, Stamp>,
    /// The variants of the shader, failed ones too. It is watched for as long as one is left.
    variants: Vec<Weak<OnceLock<Result<Variant>>>>,
}

impl Entry {
    /// Whether a file has changed since the last call.
    fn take_edits(&mut self) -> bool {
        let mut has_changed = false;
        for (file, known) in &mut self.files {
            has_changed |= stamp(file).is_some_and(|now| known.replace(now) != Some(now));
        }
        has_changed
    }
}

/// Polled, since editors save by renaming, which loses a watch on the file itself.
#[derive(Default)]
pub(super) struct Watched(pub(super) FxHashMap<Shader, Entry>);

impl Watched {
    pub fn keep_for(&mut self, shader: &Shader, variant: &Job<Variant>) {
        self.0.entry(shader.clone()).or_default().variants.push(Arc::downgrade(variant));
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, entry| {
            entry.variants.retain(|variant| variant.strong_count() > 0);
            !entry.variants.is_empty()
        });
    }

    pub fn add<'a>(&mut self, shader: &Shader, files: impl IntoIterator<Item = &'a Path>) {
        for file in files {
            self.0.entry(shader.clone()).or_default().files.entry(file.to_owned()).or_insert_with(|| stamp(file));
        }
    }

    /// The shaders with a file that has changed since the last call.
    pub fn edited(&mut self) -> Vec<Shader> {
        self.0.iter_mut().filter_map(|(shader, entry)| entry.take_edits().then(|| shader.clone())).collect()
    }

    /// With `rereads_files`, the shader first moves to its next generation if one of its files has changed.
    pub fn generation(&mut self, shader: &Shader, rereads_files: bool) -> u64 {
        let Some(entry) = self.0.get_mut(shader) else { return 0 };
        entry.generation += u64::from(rereads_files && entry.take_edits());
        entry.generation
    }

    /// Gives the generation that it replaces.
    pub fn set_generation(&mut self, shader: &Shader, generation: u64) -> u64 {
        self.0.get_mut(shader).map_or(0, |entry| std::mem::replace(&mut entry.generation, generation))
    }
}

fn stamp(file: &Path) -> Stamp {
    let metadata = std::fs::metadata(file).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
