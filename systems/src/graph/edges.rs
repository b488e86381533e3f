//! Who uses whom: the index that takes a change from an entity to its users.

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::{Entity, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::error::Role;

/// An entity, and the description on it that names another.
type User = (Entity, Role);

/// Most entities have one user, which is kept without an allocation. No set is empty.
enum Users {
    One(User),
    Many(FxHashSet<User>),
}

#[derive(Default)]
pub(crate) struct Edges {
    users: EntityHashMap<Users>,
    uses: FxHashMap<User, SmallVec<[Entity; 2]>>,
    /// The names of destroyed entities that still have users, whose errors name them.
    late_names: EntityHashMap<Name>,
}

impl Edges {
    pub fn len(&self) -> usize {
        self.users.len() + self.uses.len() + self.late_names.len()
    }

    pub fn users_of(&self, used: Entity) -> impl Iterator<Item = User> {
        let (one, many) = match self.users.get(&used) {
            Some(Users::One(user)) => (Some(user), None),
            Some(Users::Many(users)) => (None, Some(users)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten()).copied()
    }

    pub fn used_by(&self, user: Entity) -> impl Iterator<Item = Entity> {
        [Role::Algorithm, Role::Sequence]
            .into_iter()
            .filter_map(move |role| self.uses.get(&(user, role)))
            .flatten()
            .copied()
    }

    pub fn set_uses(&mut self, user: User, uses: SmallVec<[Entity; 2]>) {
        let old = self.uses.remove(&user).unwrap_or_default();
        if old != uses {
            old.iter().for_each(|&used| self.unlink(used, user));
            uses.iter().for_each(|&used| self.link(used, user));
        }
        if !self.late_names.is_empty() {
            old.iter()
                .filter(|&used| !self.users.contains_key(used))
                .for_each(|used| drop(self.late_names.remove(used)));
        }
        if !uses.is_empty() {
            self.uses.insert(user, uses);
        }
    }

    pub fn remember_name(&mut self, entity: Entity, name: Name) {
        if self.users.contains_key(&entity) {
            self.late_names.insert(entity, name);
        }
    }

    pub fn late_name(&self, entity: Entity) -> Option<Name> {
        self.late_names.get(&entity).cloned()
    }

    fn link(&mut self, used: Entity, user: User) {
        let users = self.users.entry(used).or_insert(Users::One(user));
        match users {
            Users::One(only) if *only == user => {}
            Users::One(only) => *users = Users::Many([*only, user].into_iter().collect()),
            Users::Many(users) => users.extend([user]),
        }
    }

    fn unlink(&mut self, used: Entity, user: User) {
        let was_last = self.users.get_mut(&used).is_some_and(|users| match users {
            Users::One(only) => *only == user,
            Users::Many(users) => users.remove(&user) && users.is_empty(),
        });
        if was_last {
            self.users.remove(&used);
        }
    }
}
