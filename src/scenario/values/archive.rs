//! Files that hold arrays by name: `.safetensors` and `.npz`.
//!
//! Reading an array costs its own bytes, whatever else the file holds. The file stays open with its index, until its
//! size or time changes or [`forget_archives`] is called.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::array::Array;
use super::cache::Cache;
use super::npz::Npz;
use super::safetensors::Safetensors;
use crate::scenario::files::{open_seekable, unreadable};
use crate::scenario::format::FileFormat;
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result};

/// Each holds a file descriptor.
static OPEN: Cache<(PathBuf, FileFormat, u64, Option<SystemTime>), Mutex<Archive>> = Cache::new(32, u64::MAX);

pub struct Archive {
    /// In alphabetical order.
    names: Vec<String>,
    arrays: Arrays,
}

enum Arrays {
    Npz(Npz),
    Safetensors(Safetensors),
}

/// The file at `path`, whose `format` is one of the two.
pub fn open(path: &Path, format: FileFormat) -> Result<Arc<Mutex<Archive>>> {
    let stamp = path.metadata().map_err(unreadable(path))?;
    OPEN.get_or_make((path.to_owned(), format, stamp.len(), stamp.modified().ok()), || {
        tracing::debug!(target: "tickgraph::data", "parsing {}", path.display());
        let file = open_seekable(path, limits::DATA_BYTES)?;
        let arrays = match format {
            FileFormat::Npz => Npz::open(file).map(Arrays::Npz),
            _ => Safetensors::open(file).map(Arrays::Safetensors),
        };
        let arrays = arrays.about(format_args!("`{}`", path.display()))?;
        let mut names = match &arrays {
            Arrays::Npz(file) => file.names(),
            Arrays::Safetensors(file) => file.names(),
        };
        names.sort_unstable();
        Ok((0, Mutex::new(Archive { names, arrays })))
    })
}

/// For whoever rewrites such a file, which can leave its size and time as they were.
pub fn forget_archives() {
    OPEN.clear();
}

impl Archive {
    /// The array called `key`. With no key, the only array, or else the one named like the `tensor`.
    pub fn read(&mut self, key: Option<&str>, tensor: &str) -> Result<Array> {
        let key = key.unwrap_or(if let [only] = &self.names[..] { only } else { tensor });
        let array = match &mut self.arrays {
            Arrays::Npz(file) => file.read(key),
            Arrays::Safetensors(file) => file.read(key),
        };
        array?.ok_or_else(|| Problem::unknown("`key`", key, &self.names))
    }
}
