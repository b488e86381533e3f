//! NumPy's `.npz` files, which are zip archives with a `.npy` file for each array, stored or deflated.

use std::io::Read;

use zip::ZipArchive;

use super::array::{Array, reserve};
use super::npy;
use crate::scenario::files::Seekable;
use crate::scenario::files::read_failure;
use crate::scenario::problem::{At, Problem, Result};

pub struct Npz(ZipArchive<Box<dyn Seekable>>);

impl Npz {
    pub fn open(file: Box<dyn Seekable>) -> Result<Self> {
        ZipArchive::new(file).map(Self).map_err(|error| Problem::invalid(error).about("it is not a whole .npz file"))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())).collect()
    }

    /// The array called `key`, if there is one.
    pub fn read(&mut self, key: &str) -> Result<Option<Array>> {
        let Some(index) = self.0.index_for_name(&format!("{key}.npy")) else { return Ok(None) };
        self.unpack(index).and_then(npy::read).map(Some).about(format_args!("array `{key}`"))
    }

    fn unpack(&mut self, index: usize) -> Result<Vec<u8>> {
        let entry = self.0.by_index(index).map_err(Problem::invalid)?;
        let size = entry.size();
        let mut bytes = reserve(1, &[size])?;
        // Only a read that reaches the end compares the checksum.
        entry.take(size + 1).read_to_end(&mut bytes).map_err(read_failure)?;
        Ok(bytes)
    }
}
