//! Moves algorithms and sequences along as their shaders compile, and updates each status.

use bevy_ecs::prelude::*;

use crate::components::{Changes, Linked, hooks};
use crate::context::Context;
use crate::queue::{Report, Reports, Requests};
use crate::shaders::Shaders;
use crate::{Buffer, Pipeline, Program, Status};

type Polled = (&'static mut Status, Option<&'static Buffer>, Option<&'static mut Pipeline>, Option<&'static Program>);

/// Polls the entities that were just linked and, if a compiler thread has finished something, those that are pending.
pub(super) fn compile(
    context: Res<Context>,
    mut requests: ResMut<Requests>,
    mut changes: ResMut<Changes>,
    mut shaders: ResMut<Shaders>,
    mut reports: ResMut<Reports>,
    mut entities: Query<Polled>,
) {
    // A queued run may outlive its entity, so it is moved along by itself.
    requests.compiling.retain(|node| node.upgrade().is_some_and(|node| !node.poll(&context, &mut shaders)));
    let Changes { unpolled, pending, compiled, .. } = &mut *changes;
    if unpolled.is_empty() && pending.is_empty() {
        return;
    }
    let finished = shaders.progress().finished();
    if std::mem::replace(compiled, finished) != finished {
        unpolled.append(pending);
        unpolled.sort_unstable();
        unpolled.dedup();
    }

    for entity in unpolled.drain(..) {
        let Ok((mut status, buffer, mut pipeline, program)) = entities.get_mut(entity) else { continue };
        if let Some(Pipeline(Some(node))) = pipeline.as_deref_mut() {
            node.poll(&context, &mut shaders);
        }
        if let Some(Program(Some(node))) = program {
            node.poll(&context, &mut shaders);
        }
        let linked = Linked(buffer, pipeline.as_deref(), program);
        if linked.has_empty() {
            reports.list.push(Report::Edit(entity, hooks::remove_leftovers));
        }
        // The loss of the device has failed every entity once already.
        if context.is_lost() && status.error().is_some() {
            continue;
        }
        *status = linked.status(&context);
        match &*status {
            Status::Pending => pending.push(entity),
            Status::Ready => {}
            Status::Failed(error) => reports.list.push(Report::Failed(entity, error.clone())),
        }
    }
}
