//! Warnings of what is legal, but probably not what was meant.
//!
//! Each goes to the log once, however often its entity is linked, and is kept for a front that shows warnings itself.
//! What is kept is bounded, since most programs never collect it.

use std::fmt::Display;
use std::hash::BuildHasher;

use bevy_ecs::prelude::Entity;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::error::Label;

const MOST_KEPT: usize = 1024;

#[derive(Default)]
pub(crate) struct Warnings {
    /// The hash of each entity and text that has been logged.
    logged: Mutex<FxHashSet<u64>>,
    uncollected: Mutex<Vec<(Entity, String)>>,
}

/// Warns about one entity.
#[derive(Clone, Copy)]
pub(crate) struct Warner<'a> {
    warnings: &'a Warnings,
    label: &'a Label,
}

impl Warnings {
    pub fn about<'a>(&'a self, label: &'a Label) -> Warner<'a> {
        Warner { warnings: self, label }
    }

    /// Removes and gives the warnings about the entities that are `wanted`.
    pub fn take(&self, wanted: impl Fn(Entity) -> bool) -> Vec<(Entity, String)> {
        self.uncollected.lock().extract_if(.., |(entity, _)| wanted(*entity)).collect()
    }
}

impl Warner<'_> {
    #[cold]
    pub fn warn(self, text: impl Display) {
        let text = format!("{}: {text}", self.label);
        {
            let mut logged = self.warnings.logged.lock();
            if logged.len() >= MOST_KEPT {
                logged.clear();
            }
            if !logged.insert(FxBuildHasher.hash_one((self.label.entity, &text))) {
                return;
            }
        }
        tracing::warn!(target: "tickgraph", "{text}");
        let mut uncollected = self.warnings.uncollected.lock();
        if let Some(entity) = self.label.entity.filter(|_| uncollected.len() < MOST_KEPT) {
            uncollected.push((entity, text));
        }
    }
}
