//! Saving a world's tensors and clock, and resuming from them.
//!
//! A checkpoint is a safetensors file with one array for each tensor, under its name. A run that
//! resumes from one on the same device equals an unbroken run bit for bit, if its shaders do not
//! depend on timing.
//!
//! ```
//! use tickgraph::{Manager, Tensor};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("state.safetensors");
//! let gpu = Manager::new()?;
//! let state = gpu.add_tensor::<u32>(Tensor::new(&[1_u32, 2]).named("state"))?;
//! gpu.save_checkpoint(&path)?;
//! state.write(&[0, 0])?;
//! gpu.load_checkpoint(&path)?;
//! assert_eq!(state.read()?, [1, 2]);
//! # Ok::<(), tickgraph::Error>(())
//! ```

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::{Allow, Entity, Name, World};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tickgraph_shader::refuse_lfs_pointer;
use tickgraph_systems::internal::GpuInternals;
use xxhash_rust::xxh3::Xxh3;

use crate::{DType, Error, ErrorKind, GpuWorld, Memory, Result, Scalar, Tensor, whole_file};

const VERSION: &str = "1";
const VERSION_KEY: &str = "tickgraph.checkpoint";
const CLOCK_KEY: &str = "tickgraph.clock";
const CHECKSUM_KEY: &str = "tickgraph.xxh3";

/// The element types of safetensors that tensors can have.
pub(crate) const TYPES: [(Dtype, Scalar); 11] = [
    (Dtype::F16, Scalar::F16),
    (Dtype::F32, Scalar::F32),
    (Dtype::F64, Scalar::F64),
    (Dtype::I8, Scalar::I8),
    (Dtype::I16, Scalar::I16),
    (Dtype::I32, Scalar::I32),
    (Dtype::I64, Scalar::I64),
    (Dtype::U8, Scalar::U8),
    (Dtype::U16, Scalar::U16),
    (Dtype::U32, Scalar::U32),
    (Dtype::U64, Scalar::U64),
];

/// A tensor as the file has it. A struct is bytes, along one more axis.
struct Entry {
    entity: Entity,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// Waits for all work, and writes every tensor but scratch memory to `path`, whole or not at all.
/// Each needs a name of its own.
pub fn save(world: &mut World, path: impl AsRef<Path>) -> Result {
    let path = path.as_ref();
    let entries = entries(world, path)?;
    let mut gpu = world.gpu()?;
    let values = entries.values().map(|entry| gpu.read_bytes(entry.entity)).collect::<Result<Vec<_>>>()?;
    let mut arrays = BTreeMap::new();
    for ((name, entry), bytes) in entries.iter().zip(&values) {
        let view = TensorView::new(entry.dtype, entry.shape.clone(), bytes).map_err(|error| refusal(path, error))?;
        arrays.insert(name.clone(), view);
    }

    let clock = gpu.clock();
    let clock = format!("{} {:?} {:?}", clock.ticks, clock.time, clock.step);
    let notes = [(VERSION_KEY, VERSION.to_owned()), (CHECKSUM_KEY, checksum(&clock, &arrays)), (CLOCK_KEY, clock)];
    let file = safetensors::serialize(&arrays, Some(notes.map(|(key, value)| (key.to_owned(), value)).into()));
    whole_file::replace(path, &file.map_err(|error| refusal(path, error))?).map_err(|error| io_failure(path, &error))
}

/// Waits for all work, and gives every tensor and the clock their values from `path`.
///
/// The world must have the same tensors, by name, type and shape. A file that differs or is damaged
/// is refused, and changes nothing.
pub fn load(world: &mut World, path: impl AsRef<Path>) -> Result {
    let path = path.as_ref();
    let file = std::fs::read(path).map_err(|error| io_failure(path, &error))?;
    refuse_lfs_pointer(&file).map_err(|reason| refusal(path, reason))?;
    let damaged = |error| refusal(path, format!("it is damaged, or not a safetensors file: {error}"));
    let notes = SafeTensors::read_metadata(&file).map_err(damaged)?.1.metadata().clone().unwrap_or_default();
    let arrays: BTreeMap<_, _> = SafeTensors::deserialize(&file).map_err(damaged)?.tensors().into_iter().collect();
    let (ticks, time, step) = checked_clock(&notes, &arrays).map_err(|reason| refusal(path, reason))?;

    let entries = entries(world, path)?;
    if let Some(name) = arrays.keys().find(|&name| !entries.contains_key(name)) {
        return Err(refusal(path, format!("it has `{name}`, but the world has no such tensor")));
    }
    for (name, Entry { dtype, shape, .. }) in &entries {
        let array = arrays.get(name).ok_or_else(|| refusal(path, format!("it lacks the world's tensor `{name}`")))?;
        if (array.dtype(), array.shape()) != (*dtype, shape) {
            let saved = format!("{} {:?}", array.dtype(), array.shape());
            return Err(refusal(path, format!("its `{name}` is {saved}, but the world's is {dtype} {shape:?}")));
        }
    }

    let mut gpu = world.gpu()?;
    entries.iter().try_for_each(|(name, entry)| gpu.write_bytes(entry.entity, arrays[name].data()))?;
    let clock = gpu.clock();
    (clock.ticks, clock.time, clock.step) = (ticks, time, step);
    Ok(())
}

/// Checks the file's version and checksum, and gives its clock.
fn checked_clock(
    notes: &HashMap<String, String>,
    arrays: &BTreeMap<String, TensorView<'_>>,
) -> Result<(u64, f64, f64), String> {
    let note = |key| notes.get(key).ok_or_else(|| format!("it has no `{key}`, so it is not a checkpoint"));
    let version = note(VERSION_KEY)?;
    if version != VERSION {
        return Err(format!("its format is version {version}, but this tickgraph reads version {VERSION}"));
    }
    let parse = |clock: &str| match clock.split(' ').collect::<Vec<_>>()[..] {
        [ticks, time, step] => Some((ticks.parse().ok()?, time.parse().ok()?, step.parse().ok()?)),
        _ => None,
    };
    let clock = note(CLOCK_KEY)?;
    let is_intact = checksum(clock, arrays) == *note(CHECKSUM_KEY)?;
    parse(clock).filter(|_| is_intact).ok_or_else(|| "it is damaged: its checksum does not match".to_owned())
}

/// Covers the clock, and each array's name and bytes in order of name. Types and shapes are checked
/// against the world.
fn checksum(clock: &str, arrays: &BTreeMap<String, TensorView<'_>>) -> String {
    let mut hash = Xxh3::new();
    hash.update(clock.as_bytes());
    for (name, array) in arrays {
        hash.update(name.as_bytes());
        hash.update(array.data());
    }
    format!("{:016x}", hash.digest())
}

/// The world's tensors by name, once all its work has finished.
fn entries(world: &mut World, path: &Path) -> Result<BTreeMap<String, Entry>> {
    world.gpu()?.catch_up()?;
    let mut tensors = world.query_filtered::<(Entity, &Tensor, Option<&Name>), Allow<Disabled>>();
    let tensors: Vec<_> =
        tensors.iter(world).map(|(entity, tensor, name)| (entity, tensor.clone(), name.cloned())).collect();
    let mut entries = BTreeMap::new();
    for (entity, tensor, name) in tensors {
        if tensor.memory() == Memory::Scratch || world.gpu()?.is_clock(entity) {
            continue;
        }
        let name = name.ok_or_else(|| refusal(path, format!("tensor {entity} has no name to be saved under")))?;
        world.get::<crate::Status>(entity).and_then(crate::Status::error).cloned().map_or(Ok(()), Err)?;
        let mut shape: Vec<_> = tensor.shape().iter().map(|&side| side as usize).collect();
        let known = TYPES.into_iter().find(|&(_, scalar)| DType::from(scalar) == tensor.dtype());
        shape.extend(known.is_none().then_some(tensor.dtype().size() as usize));
        let entry = Entry { entity, dtype: known.map_or(Dtype::U8, |(dtype, _)| dtype), shape };
        if name.as_str() == "__metadata__" || entries.insert(name.to_string(), entry).is_some() {
            return Err(refusal(path, format!("the name `{name}` is taken, and each tensor needs its own")));
        }
    }
    Ok(entries)
}

fn refusal(path: &Path, reason: impl ToString) -> Error {
    ErrorKind::Checkpoint { path: path.to_owned(), reason: reason.to_string() }.into()
}

fn io_failure(path: &Path, error: &std::io::Error) -> Error {
    ErrorKind::Io { path: path.to_owned(), kind: error.kind(), reason: error.to_string() }.into()
}
