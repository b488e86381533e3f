//! Adds the downloads of the read-backs that are due, behind the tick's work.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::world::WorldId;

use super::{Mode, Pass};
use crate::components::Target;
use crate::context::Context;
use crate::embedding::readback::SpareMemory;
use crate::error::Role;
use crate::graph::{Linked, Part, live_among};
use crate::traffic::{CHUNK_BYTES, InFlight, Report, Request, Requests, Sink, Staging, Task};
use crate::{Error, Memory, Readback, Result, View};

type Tensors<'w, 's> = Query<'w, 's, (&'static Linked, Option<&'static Name>), Allow<Disabled>>;

#[expect(clippy::too_many_arguments, reason = "a system names all that it uses")]
pub(super) fn read_back(
    readbacks: Populated<(Entity, &mut Readback)>,
    world: WorldId,
    tensors: Tensors,
    context: Res<Context>,
    mut requests: ResMut<Requests>,
    mut staging: ResMut<Staging>,
    mut spare: ResMut<SpareMemory>,
    mut in_flight: ResMut<InFlight>,
    mut pass: ResMut<Pass>,
) {
    if pass.mode == Mode::Catchup || pass.skipped {
        return;
    }
    for (entity, mut readback) in readbacks {
        readback.due_in = readback.due_in.saturating_sub(1);
        if readback.due_in > 0 || !pass.has_room {
            continue;
        }
        let tick = pass.tick;
        let mut request = || {
            let (device, part) = (context.working_device()?, resolve(&readback.view, world, &tensors)?);
            // Were it made while the last is still queued, one that outgrows staging memory would pile up.
            let is_last =
                |held: &Request| matches!(&held.task, Task::Download(_, Sink::Event(last)) if last.entity == entity);
            if requests.held.iter().any(|held| is_last(held) || held.conflicts_with_access(&part.access(false))) {
                return Ok(false);
            }
            let assembly = spare.begin(entity, tick, &part)?;
            in_flight
                .reports
                .extend((part.len() == 0).then(|| assembly.add(&part, &[])).flatten().map(Report::Arrived));
            for (_, piece) in part.pieces(CHUNK_BYTES) {
                // One that finds no room heads the queue, so that nothing changes its bytes first.
                let staged = staging.take(device, piece.len()).ok().flatten();
                let download = Request::transfer(Task::Download(piece, Sink::Event(assembly.clone())), 0);
                match staged {
                    Some(_) => pass.started.push(Request { staged, ..download }),
                    None => requests.held.insert(0, download),
                }
            }
            Ok::<_, Error>(true)
        };
        match (request(), readback.period) {
            (Ok(false), _) => {}
            (Ok(true), Some(period)) => (readback.due_in, readback.made_at) = (period, tick),
            (outcome, _) => {
                in_flight.reports.push(Report::ReadbackEnded(entity));
                in_flight.reports.extend(outcome.err().map(|error| Report::Trouble(entity, error)));
            }
        }
    }
}

fn resolve(view: &View, world: WorldId, tensors: &Tensors) -> Result<Part> {
    let cell = match &view.target {
        Target::Cell(cell) => cell.clone(),
        Target::Entity(id) => {
            let (linked, name) = tensors.get(id.entity).ok().unzip();
            let found = linked.and_then(|linked| linked.tensor.clone());
            live_among(world, *id, Role::Tensor, found, || name.flatten().cloned())?
        }
    };
    if cell.memory == Memory::Scratch {
        return Err(cell.label.blame(Error::invalid("scratch memory cannot be read back")));
    }
    Part::of_elements(cell, view.elements.clone())
}
