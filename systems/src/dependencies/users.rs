//! The algorithms and sequences that name each entity, and the reverse. No list or set in it is empty.

use std::collections::hash_map::Entry;

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::{Entity, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::error::Role;

/// An entity, and the description on it that names another.
type User = (Entity, Role);

/// Most entities have one user, which is kept without an allocation.
pub(super) enum UserSet {
    One(User),
    Many(Box<FxHashSet<User>>),
}

#[derive(Default)]
pub(crate) struct Users {
    pub(super) users: FxHashMap<Entity, UserSet>,
    pub(super) uses: FxHashMap<User, SmallVec<[Entity; 2]>>,
    /// The names of destroyed entities that still have users, whose errors name them.
    pub(super) names: EntityHashMap<Name>,
}

impl Users {
    pub fn of(&self, used: Entity) -> impl Iterator<Item = User> {
        let (one, many) = match self.users.get(&used) {
            Some(UserSet::One(user)) => (Some(user), None),
            Some(UserSet::Many(users)) => (None, Some(&**users)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten()).copied()
    }

    /// What the algorithm and the sequence on `user` name.
    pub fn used_by(&self, user: Entity) -> impl Iterator<Item = Entity> {
        let lists = [Role::Algorithm, Role::Sequence].map(|role| self.uses.get(&(user, role)));
        lists.into_iter().flatten().flatten().copied()
    }

    pub fn set_uses(&mut self, user: User, uses: SmallVec<[Entity; 2]>) {
        let old = if uses.is_empty() { self.uses.remove(&user) } else { self.uses.insert(user, uses.clone()) };
        let old = old.unwrap_or_default();
        if old == uses {
            return;
        }
        for &used in &old {
            self.remove(used, user);
        }
        for &used in &uses {
            self.add(used, user);
        }
        for used in &old {
            if !self.names.is_empty() && !self.users.contains_key(used) {
                self.names.remove(used);
            }
        }
    }

    /// Keeps the name of an entity that is being destroyed, for as long as it has users.
    pub fn remember_name(&mut self, entity: Entity, name: Name) {
        if self.users.contains_key(&entity) {
            self.names.insert(entity, name);
        }
    }

    pub fn remembered_name(&self, entity: Entity) -> Option<&Name> {
        self.names.get(&entity)
    }

    fn add(&mut self, used: Entity, user: User) {
        let users = self.users.entry(used).or_insert(UserSet::One(user));
        match users {
            UserSet::One(only) if *only == user => {}
            UserSet::One(only) => *users = UserSet::Many(Box::new(FxHashSet::from_iter([*only, user]))),
            UserSet::Many(users) => users.extend([user]),
        }
    }

    fn remove(&mut self, used: Entity, user: User) {
        let Entry::Occupied(mut users) = self.users.entry(used) else { return };
        let was_last = match users.get_mut() {
            UserSet::One(only) => *only == user,
            UserSet::Many(users) => users.remove(&user) && users.is_empty(),
        };
        if was_last {
            users.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    #[test]
    fn a_destroyed_entity_keeps_its_name_until_its_last_user_lets_go() {
        let [tensor, other, first, second] = [1, 2, 3, 4].map(|index| Entity::from_raw_u32(index).unwrap());
        let mut users = Users::default();
        users.set_uses((first, Role::Algorithm), smallvec![tensor, tensor]);
        users.set_uses((second, Role::Sequence), smallvec![tensor]);
        users.remember_name(tensor, Name::new("x"));
        assert_eq!(users.of(tensor).count(), 2);

        users.set_uses((first, Role::Algorithm), smallvec![]);
        users.set_uses((second, Role::Sequence), smallvec![other, tensor]);
        assert_eq!(users.of(tensor).collect::<Vec<_>>(), [(second, Role::Sequence)]);
        assert_eq!(users.remembered_name(tensor), Some(&Name::new("x")));

        users.set_uses((second, Role::Sequence), smallvec![]);
        assert!(users.users.is_empty() && users.uses.is_empty() && users.names.is_empty());
    }
}
