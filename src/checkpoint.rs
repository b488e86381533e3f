//! Saving a world's tensors and clock, and resuming from them.
//!
//! A checkpoint is a safetensors file with one array for each tensor, under its name. A run that
//! resumes from one on the same device equals an unbroken run bit for bit, if its shaders do not
//! depend on timing. The rows of a mirror find their entities again by its [key](crate::Mirror::with_key).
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
use tickgraph_systems::internal::{GpuInternals, MirroredRows, RowOrder, rank_of_unnamed_output};
use xxhash_rust::xxh3::Xxh3;

use crate::{DType, Error, ErrorKind, GpuWorld, Memory, Result, Scalar, Tensor, whole_file};

/// The version of a file with no keys, which every release reads.
const PLAIN_VERSION: &str = "1";
const KEYED_VERSION: &str = "2";
/// In a file with keys, the array of a mirror's keys has this before the mirror's name.
const KEYS_PREFIX: &str = "tickgraph.keys.";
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
/// Each needs a name of its own, and each entity of a mirror with a key needs a key of its own.
pub fn save(world: &mut World, path: impl AsRef<Path>) -> Result {
    let path = path.as_ref();
    let entries = entries(world, path)?;
    let mirrors = mirrors(world, &entries, path)?;
    let mut gpu = world.gpu()?;
    let values = entries.values().map(|entry| gpu.read_bytes(entry.entity)).collect::<Result<Vec<_>>>()?;
    let mut arrays = BTreeMap::new();
    for ((name, entry), bytes) in entries.iter().zip(&values) {
        let view = TensorView::new(entry.dtype, entry.shape.clone(), bytes).map_err(|error| refusal(path, error))?;
        arrays.insert(name.clone(), view);
    }
    let mut version = PLAIN_VERSION;
    for (name, rows) in &mirrors {
        let Some(keys) = &rows.keys else { continue };
        if let Some(taken) = entries.keys().find(|name| name.starts_with(KEYS_PREFIX)) {
            return Err(refusal(
                path,
                format!("the name `{taken}` starts with `{KEYS_PREFIX}`, which is kept for keys"),
            ));
        }
        let view = TensorView::new(Dtype::U64, vec![keys.len()], bytemuck::cast_slice(keys));
        arrays.insert(format!("{KEYS_PREFIX}{name}"), view.map_err(|error| refusal(path, error))?);
        version = KEYED_VERSION;
    }

    let clock = gpu.clock();
    let clock = format!("{} {:?} {:?}", clock.ticks, clock.time, clock.step);
    let notes = [(VERSION_KEY, version.to_owned()), (CHECKSUM_KEY, checksum(&clock, &arrays)), (CLOCK_KEY, clock)];
    let file = safetensors::serialize(&arrays, Some(notes.map(|(key, value)| (key.to_owned(), value)).into()));
    whole_file::replace(path, &file.map_err(|error| refusal(path, error))?).map_err(|error| io_failure(path, &error))
}

/// Waits for all work, and gives every tensor and the clock their values from `path`.
///
/// The world must have the same tensors, by name, type and shape, and its mirrors the same keys. A file that differs or
/// is damaged is refused, and changes nothing. Mirrored components get their values too. Where the file or the mirror
/// has no keys, they get them by row, and a warning is logged.
pub fn load(world: &mut World, path: impl AsRef<Path>) -> Result {
    let path = path.as_ref();
    let file = std::fs::read(path).map_err(|error| io_failure(path, &error))?;
    refuse_lfs_pointer(&file).map_err(|reason| refusal(path, reason))?;
    let damaged = |error| refusal(path, format!("it is damaged, or not a safetensors file: {error}"));
    let notes = SafeTensors::read_metadata(&file).map_err(damaged)?.1.metadata().clone().unwrap_or_default();
    let mut arrays: BTreeMap<_, _> = SafeTensors::deserialize(&file).map_err(damaged)?.tensors().into_iter().collect();
    let (ticks, time, step) = checked_clock(&notes, &arrays).map_err(|reason| refusal(path, reason))?;

    let has_keys = notes.get(VERSION_KEY).is_some_and(|version| version == KEYED_VERSION);
    let keys: BTreeMap<_, _> = arrays.extract_if(.., |name, _| has_keys && name.starts_with(KEYS_PREFIX)).collect();

    let mut entries = entries(world, path)?;
    let mut mirrors = mirrors(world, &entries, path)?;
    fall_back_on_type_paths(&mut entries, &mut mirrors, &arrays);
    if let Some(name) = arrays.keys().find(|&name| !entries.contains_key(name)) {
        return Err(refusal(path, format!("it has `{name}`, but the world has no such tensor")));
    }
    // Keys come before shapes, since they can say which entity is missing.
    let (orders, by_row) = row_orders(&mirrors, &keys).map_err(|reason| refusal(path, reason))?;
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
    for order in orders {
        order.apply(world);
    }
    for (name, entry) in &entries {
        MirroredRows::set_components(world, entry.entity, arrays[name].data());
    }
    for warning in by_row {
        tracing::warn!(target: "tickgraph", "checkpoint `{}`: {warning}", path.display());
    }
    Ok(())
}

/// Each group of mirrors that share rows, under the name of the one that decides them.
fn mirrors(world: &World, entries: &BTreeMap<String, Entry>, path: &Path) -> Result<Vec<(String, MirroredRows)>> {
    let name_of = |tensor| entries.iter().find(|(_, entry)| entry.entity == tensor).map(|(name, _)| name.clone());
    let mirrors = MirroredRows::of(world).map_err(|(tensor, reason)| {
        refusal(path, format!("in the mirror `{}`, {reason}", name_of(tensor).unwrap_or_default()))
    })?;
    Ok(mirrors.into_iter().filter_map(|rows| Some((name_of(rows.tensors[0].0)?, rows))).collect())
}

/// Lets a mirror that has been given a name load what it saved under its component's type path.
fn fall_back_on_type_paths(
    entries: &mut BTreeMap<String, Entry>,
    mirrors: &mut [(String, MirroredRows)],
    arrays: &BTreeMap<String, TensorView<'_>>,
) {
    for (group_name, rows) in mirrors {
        for &(tensor, type_path) in &rows.tensors {
            if !arrays.contains_key(type_path) || entries.contains_key(type_path) {
                continue;
            }
            let unsaved =
                entries.extract_if(.., |name, entry| entry.entity == tensor && !arrays.contains_key(name)).next();
            let Some((name, entry)) = unsaved else { continue };
            entries.insert(type_path.to_owned(), entry);
            if name == *group_name {
                type_path.clone_into(group_name);
            }
        }
    }
}

/// The saved order of each group of mirrors that can be matched by `keys`, and a warning for each that may be mixed up.
fn row_orders(
    mirrors: &[(String, MirroredRows)],
    keys: &BTreeMap<String, TensorView<'_>>,
) -> Result<(Vec<RowOrder>, Vec<String>), String> {
    let mut orders = Vec::new();
    let mut warnings = Vec::new();
    for (name, rows) in mirrors {
        let cause = match (keys.get(&format!("{KEYS_PREFIX}{name}")), &rows.keys) {
            (Some(saved), Some(_)) if saved.dtype() != Dtype::U64 || saved.shape().len() != 1 => {
                return Err(format!(
                    "its keys for `{name}` are {} {:?}, not a list of U64",
                    saved.dtype(),
                    saved.shape()
                ));
            }
            (Some(saved), Some(_)) => {
                let saved = saved.data().as_chunks().0.iter().copied().map(u64::from_le_bytes);
                orders.push(rows.order_of(saved).map_err(|reason| format!("for the mirror `{name}`, {reason}"))?);
                continue;
            }
            (None, Some(_)) => "was saved with no keys",
            (_, None) => "has no key (see `Mirror::with_key`)",
        };
        let count = rows.entities.len();
        if count > 1 {
            warnings
                .push(format!("the mirror `{name}` {cause}, so its {count} rows may have gone to the wrong entities"));
        }
    }
    Ok((orders, warnings))
}

/// Checks the file's version and checksum, and gives its clock.
pub(crate) fn checked_clock(
    notes: &HashMap<String, String>,
    arrays: &BTreeMap<String, TensorView<'_>>,
) -> Result<(u64, f64, f64), String> {
    let note = |key| notes.get(key).ok_or_else(|| format!("it has no `{key}`, so it is not a checkpoint"));
    let version = note(VERSION_KEY)?;
    if version != PLAIN_VERSION && version != KEYED_VERSION {
        let known = format!("versions {PLAIN_VERSION} and {KEYED_VERSION}");
        return Err(format!("its format is version {version}, but this tickgraph reads {known}"));
    }
    let parse = |clock: &str| match clock.split(' ').collect::<Vec<_>>()[..] {
        [ticks, time, step] => Some((ticks.parse().ok()?, time.parse().ok()?, step.parse().ok()?)),
        _ => None,
    };
    let clock = note(CLOCK_KEY)?;
    let is_intact = checksum(clock, arrays) == *note(CHECKSUM_KEY)?;
    parse(clock).filter(|_| is_intact).ok_or_else(|| "it is damaged: its checksum does not match".to_owned())
}

/// The metadata of a file of version 1, for a scenario, which gathers its own arrays.
#[cfg(feature = "scenarios")]
pub(crate) fn plain_notes(clock: &crate::Clock, arrays: &BTreeMap<String, TensorView<'_>>) -> HashMap<String, String> {
    let clock = format!("{} {:?} {:?}", clock.ticks, clock.time, clock.step);
    let notes = [(VERSION_KEY, "1".to_owned()), (CHECKSUM_KEY, checksum(&clock, arrays)), (CLOCK_KEY, clock)];
    notes.map(|(key, value)| (key.to_owned(), value)).into()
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
    let mut tensors: Vec<_> =
        tensors.iter(world).map(|(entity, tensor, name)| (entity, tensor.clone(), name.cloned())).collect();
    // Outputs come last and in order of creation, so that those of one name get the same numbers in every run.
    tensors.sort_by_cached_key(|&(entity, ..)| rank_of_unnamed_output(world, entity));
    let mut entries = BTreeMap::new();
    let mut last_numbers = HashMap::new();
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
        let mut saved_name = name.to_string();
        while entries.contains_key(&saved_name) && rank_of_unnamed_output(world, entity).is_some() {
            let number = last_numbers.entry(name.clone()).or_insert(1_u64);
            *number += 1;
            saved_name = format!("{name}#{number}");
        }
        if name.as_str() == "__metadata__" || entries.insert(saved_name, entry).is_some() {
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
