//! Which entity is in which row of a mirror. Rows stay dense: the last moves into the place of one that goes.

use std::sync::Arc;

use bevy_ecs::entity::EntityHashMap;
use bevy_ecs::prelude::Entity;

#[derive(Default)]
pub(super) struct Rows {
    pub entities: Arc<Vec<Entity>>,
    pub row_of: EntityHashMap<usize>,
}

impl Rows {
    /// Takes out `gone` and puts in `new`. Gives the rows that move, as `(from, to)`.
    pub fn rearrange(&mut self, gone: &[Entity], new: &[Entity]) -> Vec<(u64, u64)> {
        let entities = Arc::make_mut(&mut self.entities);
        let mut holes: Vec<_> = gone.iter().filter_map(|entity| self.row_of.remove(entity)).collect();
        holes.sort_unstable_by(|a, b| b.cmp(a));
        for &entity in new {
            let row = holes.pop().unwrap_or_else(|| {
                entities.push(entity);
                entities.len() - 1
            });
            entities[row] = entity;
            self.row_of.insert(entity, row);
        }

        // The rows past the new end move into the holes that are left.
        let len = entities.len() - holes.len();
        let stranded = (len..entities.len()).filter(|&row| self.row_of.get(&entities[row]) == Some(&row));
        let moves: Vec<_> = stranded.zip(holes.into_iter().filter(|&hole| hole < len)).collect();
        for &(from, to) in &moves {
            entities[to] = entities[from];
            self.row_of.insert(entities[to], to);
        }
        entities.truncate(len);
        moves.into_iter().map(|(from, to)| (from as u64, to as u64)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_entities_fill_the_holes_and_the_last_rows_move_into_the_rest() {
        let entity = |index| Entity::from_raw_u32(index).unwrap();
        let mut rows = Rows::default();
        assert_eq!(rows.rearrange(&[], &[0, 1, 2, 3, 4].map(entity)), []);
        assert_eq!(rows.rearrange(&[0, 1, 4].map(entity), &[entity(9)]), [(3, 1)]);
        assert_eq!(*rows.entities, [9, 3, 2].map(entity));
        assert_eq!(
            [9, 3, 2, 4].map(|index| rows.row_of.get(&entity(index)).copied()),
            [Some(0), Some(1), Some(2), None]
        );
    }
}
