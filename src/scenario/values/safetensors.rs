//! `.safetensors` files, which hold arrays by name.
//!
//! The crate's reader and writer need the whole file in memory. So it only parses and checks the header here, and the
//! arrays are read and copied one at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Read, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use tickgraph_shader::Scalar;

use super::array::{Array, reserve};
use crate::checkpoint::TYPES;
use crate::scenario::files::read_failure;
use crate::scenario::files::{Seekable, open_seekable};
use crate::scenario::limits;
use crate::scenario::problem::{At, Problem, Result, refuse};

/// The format's own limit.
const HEADER_BYTES: u64 = 100_000_000;
/// The header's length comes first, in this many bytes. The header is padded to a multiple of it.
const WORD: u64 = 8;

/// Booleans are read as bytes, and bytes are written as numbers.
fn types() -> impl Iterator<Item = (Dtype, Scalar)> {
    TYPES.into_iter().chain([(Dtype::BOOL, Scalar::U8)])
}

/// An open file whose header agrees with its size.
pub struct Safetensors {
    file: Box<dyn Seekable>,
    header: Metadata,
    /// Where the arrays start.
    start: u64,
}

impl Safetensors {
    pub fn open(mut file: Box<dyn Seekable>) -> Result<Self> {
        let size = file.seek(SeekFrom::End(0)).map_err(read_failure)?;
        let Some(rest) = size.checked_sub(WORD) else { refuse!("it has {size} bytes, which are too few for a header") };
        let mut length = [0; WORD as usize];
        file.rewind().and_then(|()| file.read_exact(&mut length)).map_err(read_failure)?;
        let length = u64::from_le_bytes(length);
        if length > rest.min(HEADER_BYTES) {
            refuse!("its header length is {length} bytes, and {rest} follow; the limit is {HEADER_BYTES}");
        }
        let mut text = reserve(1, &[length])?;
        file.by_ref().take(length).read_to_end(&mut text).map_err(read_failure)?;
        let header: Metadata = serde_json::from_slice(&text).map_err(Problem::invalid).about("bad header")?;
        if header.data_len() as u64 != rest - length {
            refuse!("its header promises {} bytes of arrays, and {} follow", header.data_len(), rest - length);
        }
        Ok(Self { file, header, start: WORD + length })
    }

    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// The array called `key`, if there is one.
    pub fn read(&mut self, key: &str) -> Result<Option<Array>> {
        let Some(info) = self.header.info(key).cloned() else { return Ok(None) };
        let shape: Vec<_> = info.shape.iter().map(|&side| side as u64).collect();
        let known = types().chain([(Dtype::BF16, Scalar::F32)]).find(|(dtype, _)| *dtype == info.dtype);
        let Some((_, scalar)) = known else { refuse!("`{key}` has type {}, which no tensor can hold", info.dtype) };
        let mut bytes = reserve(scalar.size(), &shape)?;
        self.copy(&info, &mut bytes).map_err(read_failure)?;
        if info.dtype == Dtype::BF16 {
            // A bfloat16 is the upper half of an f32. From the end, none is overwritten before it has moved.
            let halves = bytes.len() / 2;
            bytes.resize(halves * 4, 0);
            for nth in (0..halves).rev() {
                let widened = [0, 0, bytes[2 * nth], bytes[2 * nth + 1]];
                bytes[4 * nth..][..4].copy_from_slice(&widened);
            }
        }
        Ok(Some(Array { scalar, shape, bytes }))
    }

    fn copy(&mut self, info: &TensorInfo, to: &mut (impl Write + ?Sized)) -> io::Result<()> {
        let (first, end) = info.data_offsets;
        let size = (end - first) as u64;
        self.file.seek(SeekFrom::Start(self.start + first as u64))?;
        let copied = io::copy(&mut self.file.by_ref().take(size), to)?;
        if copied == size { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

/// Prepares a file with the `new` arrays, beside the other arrays and the metadata of the `old` one if that exists. The
/// result writes it.
pub fn write_safetensors<'a>(
    new: &'a BTreeMap<String, Array>,
    old: Option<&Path>,
) -> Result<impl FnOnce(&mut dyn Write) -> io::Result<()> + use<'a>> {
    let old = old.filter(|path| path.is_file()).map(|path| Safetensors::open(open_seekable(path, limits::DATA_BYTES)?));
    let mut old = old.transpose().about("cannot keep the other arrays of the file that is there")?;
    let kept = old.iter().flat_map(|old| old.header.tensors()).filter(|(name, _)| !new.contains_key(name));
    let mut arrays: Vec<_> = kept.map(|(name, info)| (name, info.clone())).collect();
    for (name, array) in new {
        let Some((dtype, _)) = types().find(|(_, scalar)| *scalar == array.scalar) else {
            refuse!("safetensors has no type for {}", array.scalar)
        };
        let shape = array.shape.iter().map(|&side| side as usize).collect();
        arrays.push((name.clone(), TensorInfo { dtype, shape, data_offsets: (0, array.bytes.len()) }));
    }
    // The widest types come first, so that every array is aligned.
    arrays.sort_by(|(a, of_a), (b, of_b)| (Reverse(of_a.dtype), a).cmp(&(Reverse(of_b.dtype), b)));

    let mut placed = arrays.clone();
    let mut end = 0;
    for (_, TensorInfo { data_offsets, .. }) in &mut placed {
        *data_offsets = (end, end + (data_offsets.1 - data_offsets.0));
        end = data_offsets.1;
    }
    let notes = old.as_ref().and_then(|old| old.header.metadata().clone());
    let mut header =
        serde_json::to_vec(&Metadata::new(notes, placed).map_err(Problem::fault)?).map_err(Problem::fault)?;
    header.resize(header.len().next_multiple_of(WORD as usize), b' ');
    if header.len() as u64 > HEADER_BYTES {
        refuse!("its header would have {} bytes; the limit is {HEADER_BYTES}", header.len());
    }

    Ok(move |file: &mut dyn Write| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        for (name, info) in &arrays {
            if let Some(array) = new.get(name) {
                file.write_all(&array.bytes)?;
            } else if let Some(old) = &mut old {
                old.copy(info, file)?;
            }
        }
        Ok(())
    })
}
