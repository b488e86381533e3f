//! Brings the tensors of the mirrors up to date with the host's components.
//!
//! All mirrors of a group move their rows together. If one cannot, all start again from the host's values.

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;

use super::components::Values;
use super::rows::Rows;
use super::state::{Group, Member, Mirrors};
use crate::memory::TensorRange;
use crate::nodes::Step;
use crate::queue::Requests;
use crate::simulation::rows_at_tick::LatestRows;
use crate::tick::report_failure;
use crate::{Error, Gpu, Readback, Result, View};

/// What one tensor lacks.
struct Upload {
    tensor: Entity,
    row_size: usize,
    /// The rows that move, as `(from, to)`.
    moves: Vec<(u64, u64)>,
    len: u64,
    /// Rows in ascending order, each with the index of its value in `bytes`.
    writes: Vec<(u64, usize)>,
    bytes: Vec<u8>,
}

/// Gives new entities their rows, and sends the rows that the host has changed.
///
/// It takes the whole world to resize and write through [`Gpu`], and to read components of any type.
pub(super) fn upload_mirrors(world: &mut World) {
    // Rows are copied before they change for as long as anything else holds them.
    world.get_resource_or_init::<LatestRows>().0 = None;
    let now = world.increment_change_tick();
    let uploads = world.try_resource_scope(|world, mut mirrors: Mut<Mirrors>| {
        mirrors.groups.iter_mut().flat_map(|group| collect_uploads(world, group, now)).collect::<Vec<_>>()
    });

    let mut gpu = Gpu { world };
    let failures = uploads.iter().flatten().filter_map(|upload| Some((upload.tensor, send(&mut gpu, upload).err()?)));
    for (tensor, error) in failures.collect::<Vec<_>>() {
        recover(&mut gpu, tensor, &error);
        report_failure(gpu.world, tensor, error);
    }
    note_latest_rows(world);
}

/// Lets the next read-backs know the rows as they are now.
pub(super) fn note_latest_rows(world: &mut World) {
    let rows = world.get_resource::<Mirrors>().map(Mirrors::rows_at_tick);
    world.get_resource_or_init::<LatestRows>().0 = rows;
}

/// Rearranges the group's rows, and gives an upload for each of its mirrors.
fn collect_uploads(world: &World, Group { rows, key, members }: &mut Group, now: ChangeTick) -> Vec<Upload> {
    let mut moves = Vec::new();
    let mut new = Vec::new();
    let mut uploads = Vec::with_capacity(members.len());
    for (index, member) in members.iter_mut().enumerate() {
        let since = member.uploaded_at.replace(now);
        let mut removed = std::mem::take(&mut *member.removed.lock());
        let mut values = Values::default();
        let mut writes;
        if index == 0 {
            values = member.components.changed(world, since, now);
            if !removed.is_empty() {
                // One that lost the component and got it back keeps its row.
                let back: EntityHashSet = values.entities.iter().copied().collect();
                removed.retain(|entity| !back.contains(entity));
            }
            writes = place(rows, &values);
            if !removed.is_empty() || writes.len() < values.entities.len() {
                new.extend(values.entities.iter().filter(|&entity| !rows.row_of.contains_key(entity)));
                if let Some(key) = key {
                    // The order of a query depends on the world's history, which a resumed run does not share.
                    new.sort_by_cached_key(|&entity| (key.of)(world, entity));
                }
                moves = rows.rearrange(&removed, &new);
                writes = place(rows, &values);
            }
        } else {
            if since.is_some() {
                values = member.components.changed(world, since, now);
            }
            let unwritten = if since.is_some() { &new } else { &*rows.entities };
            for &entity in unwritten.iter().chain(&removed) {
                member.components.append(world, entity, &mut values);
            }
            writes = place(rows, &values);
        }
        writes.sort_unstable();
        writes.dedup_by_key(|&mut (row, _)| row);
        uploads.push(Upload {
            tensor: member.tensor,
            row_size: member.components.size(),
            moves: if since.is_some() { moves.clone() } else { Vec::new() },
            len: rows.entities.len() as u64,
            writes,
            bytes: values.bytes,
        });
    }
    uploads
}

/// The row and the index of each of `values` whose entity has a row.
fn place(rows: &Rows, values: &Values) -> Vec<(u64, usize)> {
    let entities = values.entities.iter().enumerate();
    entities.filter_map(|(index, entity)| Some((*rows.row_of.get(entity)? as u64, index))).collect()
}

/// Moves rows on the device, then resizes the tensor, and then writes rows.
fn send(gpu: &mut Gpu<'_>, Upload { tensor, row_size, moves, len, writes, bytes }: &Upload) -> Result {
    let memory = gpu.memory(tensor.into())?;
    let row = |index: u64| TensorRange::of_elements(memory.clone(), Some(index..index + 1));
    let copies = moves.iter().map(|&(from, to)| Ok(Step::copy(row(from)?, row(to)?))).collect::<Result<_>>()?;
    gpu.world.resource_mut::<Requests>().copy("move rows", copies);
    if memory.size != len * *row_size as u64 {
        gpu.resize(tensor, *len)?;
    }
    let mut gathered = Vec::new();
    for neighbours in writes.chunk_by(|(a, _), (b, _)| a + 1 == *b) {
        gathered.clear();
        for run in neighbours.chunk_by(|(_, a), (_, b)| a + 1 == *b) {
            gathered.extend_from_slice(&bytes[run[0].1 * row_size..][..run.len() * row_size]);
        }
        let first = neighbours[0].0;
        gpu.write_bytes(View::new(tensor, first..first + neighbours.len() as u64), &gathered)?;
    }
    Ok(())
}

/// Empties the group of `tensor`, whose upload has failed, so that the next tick sends all of the host's rows again.
/// A mirror whose tensor cannot even be emptied ends, and so do those that take their rows from it.
fn recover(gpu: &mut Gpu<'_>, tensor: Entity, error: &Error) {
    let is_usable = gpu.resize(tensor, 0).is_ok();
    let Some(mut mirrors) = gpu.world.get_resource_mut::<Mirrors>() else { return };
    let position_in = |group: &Group| group.members.iter().position(|member| member.tensor == tensor);
    let found = mirrors.groups.iter().enumerate().find_map(|(index, group)| Some((index, position_in(group)?)));
    let Some((index, position)) = found else { return };

    if is_usable {
        let group = &mut mirrors.groups[index];
        group.rows = Rows::default();
        let mut tensors = Vec::new();
        for member in &mut group.members {
            member.uploaded_at = None;
            tensors.push(member.tensor);
        }
        for other in tensors.into_iter().filter(|&other| other != tensor) {
            // If this fails, so does its next upload, which reports it.
            let _ = gpu.resize(other, 0);
        }
        return;
    }
    let ended = match position {
        0 => mirrors.groups.remove(index).members,
        _ => vec![mirrors.groups[index].members.remove(position)],
    };
    for Member { tensor: own, observer, .. } in ended {
        // The user may have despawned either.
        let _ = gpu.world.try_despawn(observer);
        if own != tensor
            && let Ok(memory) = gpu.memory(own.into())
        {
            // Its rows would go on looking current, though they no longer follow any entities.
            let _ = gpu.resize(own, 0);
            if let Ok(mut entity) = gpu.world.get_entity_mut(own) {
                entity.remove::<Readback>();
            }
            report_failure(gpu.world, own, memory.label.blame(error.clone()));
        }
    }
}
