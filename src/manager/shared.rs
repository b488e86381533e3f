//! The world that a manager and its handles share, and the lifetime of what is in it.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::{Allow, Component, Entity, Name, With, World};
use bevy_ecs::resource::IsResource;
use bevy_ecs::world::WorldId;
use crossbeam::channel::Sender;
use crossbeam::queue::SegQueue;
use parking_lot::ReentrantMutex;
use tickgraph_systems::internal::{GpuInternals, id_in_world, next_wait, rank_of_unnamed_output};

use crate::{Error, ErrorKind, GpuWorld, Id, Result, Run, Status, Ticket};

pub(super) struct Shared {
    /// Reentrant, so that a call from inside a closure that has the world fails and does not hang.
    state: ReentrantMutex<RefCell<Option<State>>>,
    world: WorldId,
    /// Entities whose last handle has gone. A drop cannot take the lock, which its thread may hold.
    dropped: SegQueue<Entity>,
    /// Tickets for the thread that moves runs along while nobody waits; `None` if it could not start.
    pub unattended: OnceLock<Option<Sender<Ticket>>>,
}

pub(super) struct State {
    pub world: World,
    /// Entities with no handle and no name, which live on because something uses them.
    orphans: EntityHashSet,
    despawned: bool,
    /// Whether operations are being recorded, one by one and between other calls.
    pub is_recording: bool,
}

/// What the clones of one handle share.
pub(super) struct Link {
    pub shared: Arc<Shared>,
    pub id: Id,
}

impl Shared {
    pub fn new(world: World) -> Arc<Self> {
        let (id, state) =
            (world.id(), State { world, orphans: EntityHashSet::new(), despawned: false, is_recording: false });
        Arc::new(Self {
            state: ReentrantMutex::new(RefCell::new(Some(state))),
            world: id,
            dropped: SegQueue::new(),
            unattended: OnceLock::new(),
        })
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        self.enter(false, action)
    }

    /// For the calls that come between the recording of operations. They leave sequences unlinked, and
    /// so leave dropped handles too, since nobody knows yet what uses their entities.
    pub fn while_recording<R>(&self, action: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        self.enter(true, action)
    }

    fn enter<R>(&self, may_be_recording: bool, action: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        let mut lock = self.state.try_lock();
        let lock = loop {
            match lock {
                Some(lock) => break lock,
                None => lock = self.state.try_lock_for(next_wait(Duration::MAX)?),
            }
        };
        let mut state = lock
            .try_borrow_mut()
            .map_err(|_| Error::invalid("the manager cannot be used inside one of its own closures"))?;
        let state = state.as_mut().ok_or(ErrorKind::NotInstalled)?;
        state.is_recording &= may_be_recording;
        while !state.is_recording
            && let Some(entity) = self.dropped.pop()
        {
            if state.world.get_entity(entity).is_ok() && !state.is_named(entity) {
                state.orphans.insert(entity);
                state.collect(vec![entity]);
            }
        }
        // Bevy keeps a message for each removed component until this is called, as an app does each frame.
        if std::mem::take(&mut state.despawned) {
            state.world.clear_trackers();
        }
        action(state)
    }

    pub fn link(self: &Arc<Self>, entity: Entity) -> Arc<Link> {
        Arc::new(Link { shared: self.clone(), id: id_in_world(entity, self.world) })
    }

    /// The entity of `id`, unless that is another manager's.
    pub fn own(&self, id: Id) -> Result<Entity> {
        let entity = id.entity();
        let is_ours = id == id_in_world(entity, self.world) || id == entity.into();
        if is_ours {
            Ok(entity)
        } else {
            Err(Error::invalid(format!("the handle of entity {entity} belongs to another manager")))
        }
    }

    /// Finishes the work and drops the world, under the lock so that no handle sees it half done.
    pub fn close(&self) {
        let lock = self.state.lock();
        let Some(mut state) = lock.try_borrow_mut().ok().and_then(|mut state| state.take()) else { return };
        if let Err(error) = state.world.gpu().and_then(|mut gpu| gpu.submit_before_teardown()) {
            tracing::debug!(target: "tickgraph", "queued work was dropped with its manager: {error}");
        }
    }
}

impl State {
    /// Spawns a description and waits until it is ready. One that fails is despawned.
    pub fn spawn(&mut self, description: impl Component) -> Result<Entity> {
        let entity = self.world.spawn(description).id();
        self.keep_if_ready(entity)
    }

    /// Waits until a new entity is ready, or else despawns it.
    pub fn keep_if_ready(&mut self, entity: Entity) -> Result<Entity> {
        self.ready(entity).map(|()| entity).inspect_err(|_| self.destroy([entity]))
    }

    /// Replaces the description of a live entity. If the new one fails, the old one is put back.
    pub fn update<C: Component + Clone>(&mut self, entity: Entity, change: impl FnOnce(C) -> C) -> Result {
        let old = self.world.get::<C>(entity).ok_or(ErrorKind::NotLive)?.clone();
        let used = self.world.gpu()?.used_by(entity).collect();
        self.world.entity_mut(entity).insert(change(old.clone()));
        let outcome = self.ready(entity);
        if outcome.is_err() {
            self.world.entity_mut(entity).insert(old);
        }
        self.collect(used);
        outcome
    }

    pub fn eval(&mut self, runs: impl IntoIterator<Item = impl Into<Run>>) -> Result {
        let mut gpu = self.world.gpu()?;
        let ticket = gpu.run_all(runs)?;
        match gpu.tick_waiting() {
            Ok(()) => {}
            // A run's own failure says more than the tick's.
            Err(error) if matches!(error.kind(), ErrorKind::Timeout(_)) => {
                return ticket.outcome().unwrap_or(Err(error));
            }
            // Any other error must mean that the run has failed, so that it is safe to ask again.
            Err(error) => gpu.withdraw(&ticket, &error),
        }
        gpu.wait(&ticket)
    }

    pub fn destroy(&mut self, entities: impl IntoIterator<Item = Entity>) {
        let mut used = Vec::new();
        entities.into_iter().for_each(|entity| self.despawn(entity, &mut used));
        self.collect(used);
    }

    /// The entities with this name that have a `C`.
    pub fn named<C: Component>(&mut self, name: &str) -> Vec<Entity> {
        let mut named = self.world.query_filtered::<(Entity, &Name), (With<C>, Allow<Disabled>)>();
        let found = named.iter(&self.world).filter(|(_, known)| known.as_str() == name).map(|(entity, _)| entity);
        found.filter(|&entity| self.is_named(entity)).collect()
    }

    /// Whether the user has named `entity`. The name that an output gets by default does not count.
    fn is_named(&self, entity: Entity) -> bool {
        self.world.get::<Name>(entity).is_some() && rank_of_unnamed_output(&self.world, entity).is_none()
    }

    fn ready(&mut self, entity: Entity) -> Result {
        let mut gpu = self.world.gpu()?;
        if self.is_recording { gpu.settle_all_but_sequences() } else { gpu.settle() }?;
        self.world.get::<Status>(entity).and_then(Status::error).cloned().map_or(Ok(()), Err)
    }

    /// Destroys those of `candidates` that are orphans with no users, and then what only they used.
    fn collect(&mut self, mut candidates: Vec<Entity>) {
        while let Some(entity) = candidates.pop() {
            if self.orphans.contains(&entity) && self.world.gpu().is_ok_and(|mut gpu| !gpu.has_users(entity)) {
                self.despawn(entity, &mut candidates);
            }
        }
    }

    fn despawn(&mut self, entity: Entity, used: &mut Vec<Entity>) {
        // Resources are entities too, and a stray id may be one's.
        if self.world.get::<IsResource>(entity).is_some() {
            return;
        }
        if let (false, Ok(gpu)) = (self.orphans.is_empty(), self.world.gpu()) {
            used.extend(gpu.used_by(entity));
        }
        self.orphans.remove(&entity);
        self.despawned = true;
        // It is gone already if this fails.
        let _ = self.world.try_despawn(entity);
    }
}

impl Link {
    /// Whether the entity still has its `C`.
    pub fn has<C: Component>(&self) -> bool {
        self.shared.with(|state| Ok(state.world.get::<C>(self.id.entity()).is_some())).unwrap_or(false)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.dropped.push(self.id.entity());
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.entity().fmt(f)
    }
}
