//! Which entities name which, as of the last linking. It takes a change from an entity to its users without a scan.

mod cycles;
mod users;

use bevy_ecs::prelude::Resource;

#[derive(Resource, Default)]
pub(crate) struct Dependencies {
    pub users: users::Users,
    pub cycles: cycles::Cycles,
}

#[cfg(feature = "testing")]
impl Dependencies {
    pub fn len(&self) -> usize {
        let users::Users { users, uses, names } = &self.users;
        let cycles::Cycles { after, followers, members, .. } = &self.cycles;
        users.len() + uses.len() + names.len() + after.len() + followers.len() + members.len()
    }
}
